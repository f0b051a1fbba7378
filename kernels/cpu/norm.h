#pragma once

namespace cria::cpu {

/// out = x / rms(x) * gain, all [size]. `out` may be `x`.
void rms_norm(const float* x, const float* gain, int size, float epsilon, float* out);

/// out = (x - mean(x)) / deviation(x) * gain + shift, all [size].
void layer_norm(const float* x, const float* gain, const float* shift, int size, float epsilon,
                float* out);

}  // namespace cria::cpu
