#pragma once

#include <span>

#include "kernels/quantised_row.h"

namespace cria::cpu {

/// Fills `row` with codes and scales that make sum(importance * error^2) small. The result is the
/// same on every processor. Q8_0 is rounded as llama.cpp does it, whatever the importance.
///
/// `format` is Q8_0, Q5_0, Q6_K or Q4_K. The weights are within f16's range, and each column's
/// importance is above 0 and near 1.
void quantise_row(const WeightFormat& format, std::span<const float> weights,
                  std::span<const float> importance, QuantisedRow& row);

}  // namespace cria::cpu
