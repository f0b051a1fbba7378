#pragma once

namespace cria::cpu {

/// out = silu(gate) * up, all [size].
void swiglu(const float* gate, const float* up, int size, float* out);

}  // namespace cria::cpu
