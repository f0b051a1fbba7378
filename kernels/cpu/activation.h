#pragma once

namespace cria::cpu {

/// out = silu(gate) * up, all [size].
void swiglu(const float* gate, const float* up, int size, float* out);

/// out = GELU's tanh approximation of x, both [size].
void gelu(const float* x, int size, float* out);

}  // namespace cria::cpu
