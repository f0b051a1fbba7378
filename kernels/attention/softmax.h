#pragma once

// The order of attention's sums, which gives a query the same bits however a step's work is
// divided. Keys are cut at fixed positions into chunks of 128, and 8 chunks make a segment. A chunk
// has a softmax of its own. The chunks of a segment are added in order, and then the segments in
// order.

#include <cfloat>
#include <cmath>
#include <numbers>

#include "kernels/dtype.h"
#include "kernels/shapes.h"

namespace cria {

inline constexpr int kChunkKeys = 128;
inline constexpr int kChunkPages = kChunkKeys / kPageTokens;
inline constexpr int kSegmentChunks = 8;
inline constexpr int kSegmentKeys = kSegmentChunks * kChunkKeys;

/// How a product of a query and a key, p, becomes the exponent of its weight, in base 2: it is
/// p * multiplier or, with a soft cap, cap * tanh(p * multiplier).
struct ScoreRule {
  ScoreRule() = default;
  /// For a softmax of scale * p, or of soft_cap * tanh(scale * p / soft_cap) if that is above 0.
  ScoreRule(double scale, double soft_cap)
      : multiplier(static_cast<float>(scale * (soft_cap > 0 ? 1 / soft_cap : std::numbers::log2e))),
        cap(static_cast<float>(soft_cap * std::numbers::log2e)) {}

  float multiplier = 0;
  float cap = 0;
};

/// For a whole number up to 0. Below -126 it gives 0.
CRIA_HOST_DEVICE inline float power_of_two(float exponent) {
  constexpr float kIntoLowBits = 0x1p23F + 127;  // the sum's last bits are the biased exponent
  return float_of(bits_of(fmaxf(exponent, -127) + kIntoLowBits) << 23);
}

/// What two sums are multiplied by before they are added. Both are powers of 2, so the products are
/// exact. It therefore changes no bit when a sum is rescaled, or whether the compiler fuses this.
struct Rescaling {
  float own;
  float other;

  [[nodiscard]] CRIA_HOST_DEVICE float add(float own_sum, float other_sum) const {
    return own_sum * own + other_sum * other;
  }
};

/// One query's softmax over some keys, whose weights are 2^(exponent - peak).
struct RunningSoftmax {
  float peak = -FLT_MAX;  ///< The highest exponent, rounded up to a whole number.
  float total = 0;        ///< Of the weights.

  /// Takes in other keys. The caller adds their weighted values in the same way.
  CRIA_HOST_DEVICE Rescaling add(const RunningSoftmax& other) {
    const float higher = fmaxf(peak, other.peak);
    const Rescaling rescaling{power_of_two(peak - higher), power_of_two(other.peak - higher)};
    peak = higher;
    total = rescaling.add(total, other.total);
    return rescaling;
  }
};

/// Finite even if a query sees none of the keys, which then get weights of 0 and not NaN.
CRIA_HOST_DEVICE inline float peak_for(float highest_exponent) {
  return ceilf(fmaxf(highest_exponent, -FLT_MAX));
}

/// The softmax that goes with a partial result's weighted values.
struct alignas(16) PartialSoftmax {
  RunningSoftmax softmax;
  int starts_segment = 0;
  int unused = 0;
};

}  // namespace cria
