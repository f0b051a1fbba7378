#pragma once

#include <span>

namespace cria::cpu {

/// The largest value, or NaN if any is NaN or plus infinity.
float largest(std::span<const float> values);

/// out = e^((values - peak) * scale); returns their sum. `out` may be the input. No value is above
/// `peak`, and a NaN `peak` gives NaN.
double exponentiate(std::span<const float> values, float peak, float scale, float* out);

/// The index of the first value from `start` on that is at least `floor`, or the size if none is.
int find_at_least(std::span<const float> values, int start, float floor);

}  // namespace cria::cpu
