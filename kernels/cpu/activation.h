#pragma once

namespace cria::cpu {

/// out = silu(gate) * up, all [size].
void swiglu(const float* gate, const float* up, int size, float* out);

/// out = multiplier * gelu(gate) * up, all [size].
void geglu(const float* gate, const float* up, int size, float multiplier, float* out);

/// x = cap * tanh(x / cap), over [size].
void soft_cap(float* x, int size, float cap);

/// out = GELU's tanh approximation of x, both [size].
void gelu(const float* x, int size, float* out);

}  // namespace cria::cpu
