#pragma once

namespace cria::cpu {

/// out = x / rms(x) * gain, all [size].
void rms_norm(const float* x, const float* gain, int size, float epsilon, float* out);

}  // namespace cria::cpu
