#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/weight_format.h"

namespace cria {

/// One row of a quantised matrix with each number in an element of its own. It is how weights pass
/// from a file's packing to a back end's, so that neither knows the other.
struct QuantisedRow {
  QuantisedRow(const WeightFormat& format, int columns)
      : codes(columns),
        scales(format.float_scales(columns)),
        offsets(format.shift == WeightFormat::Shift::offset ? scales.size() : 0),
        zeros(format.shift == WeightFormat::Shift::zero ? format.groups(columns) : 0),
        scale_factors(format.nested() ? format.groups(columns) : 0),
        offset_factors(offsets.empty() ? 0 : scale_factors.size()) {}

  std::vector<uint8_t> codes;
  // For each group, or each superblock if they are nested. The format's types hold them exactly.
  std::vector<float> scales;
  std::vector<float> offsets;
  // For each group.
  std::vector<uint8_t> zeros;
  std::vector<int8_t> scale_factors;
  std::vector<int8_t> offset_factors;

  /// The weights, in fp32 and rounded as the formats' makers round them.
  void dequantise(const WeightFormat& format, std::span<float> weights) const {
    for (size_t column = 0; column < codes.size(); ++column) {
      const size_t group = column / format.group;
      const size_t outer = format.nested() ? column / WeightFormat::kSuperblock : group;
      const auto times = [&](const std::vector<int8_t>& factors, float value) {
        return factors.empty() ? value : value * static_cast<float>(factors[group]);
      };
      const auto zero = static_cast<float>(zeros.empty() ? format.zero : zeros[group]);
      weights[column] = times(scale_factors, scales[outer]) * (value(format, codes[column]) - zero);
      if (!offsets.empty()) weights[column] += times(offset_factors, offsets[outer]);
    }
  }

 private:
  static float value(const WeightFormat& format, uint8_t code) {
    if (format.values == WeightFormat::Values::e4m3) return widen_e4m3(code);
    if (format.values == WeightFormat::Values::iq4) return kIq4Values[code];
    return code;
  }
};

}  // namespace cria
