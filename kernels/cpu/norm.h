#pragma once

#include <cstddef>

namespace cria::cpu {

/// out = x / rms(x) * gain, all [size]. `out` may be `x`, and `gain` null.
void rms_norm(const float* x, const float* gain, int size, float epsilon, float* out);

/// out = (x - mean(x)) / deviation(x) * gain + shift, all [size].
void layer_norm(const float* x, const float* gain, const float* shift, int size, float epsilon,
                float* out);

/// sum += factor * x, both [size].
void add_multiple(const float* x, float factor, size_t size, float* sum);

}  // namespace cria::cpu
