#pragma once

// How one layer's keys and values lie in the paged cache. A page is [kv_head][keys, values], and
// each of those halves is 16 tokens by `head_dim` elements, in an order that is the back end's. In
// 8 bits an element is a signed code, and the half ends in [runs of 32 dimensions][16 tokens]
// scales.

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "kernels/dtype.h"
#include "kernels/shapes.h"

namespace cria {

/// Dimensions that share a scale in an 8-bit cache.
inline constexpr int kScaleDims = 32;

/// A few dimensions of keys are far larger than the rest, and would leave those few codes. So for
/// an 8-bit cache, each run of keys and of queries goes through a Hadamard transform, which evens
/// them out. A run is 32 long, or 16 at a head's end. The transform multiplies a product of the two
/// by that length, which these factors undo.
inline constexpr float kSpreadQueryFactor = 0.25F;
CRIA_HOST_DEVICE constexpr float spread_key_factor(int run) {
  return 4.0F / static_cast<float>(run);
}

struct LayerCache {
  HeadShape shape;
  Dtype dtype = Dtype::f16;  ///< Of the elements, or of what 8-bit ones are widened to.
  bool eight_bit = false;
  int table = 0;              ///< Which of a sequence's page tables lists this layer's pages.
  std::byte* data = nullptr;  ///< Its part of page 0.
  size_t page_stride = 0;

  [[nodiscard]] CRIA_HOST_DEVICE int element_bytes() const {
    return kPageTokens * shape.head_dim * (eight_bit ? 1 : 2);
  }
  [[nodiscard]] CRIA_HOST_DEVICE int half_bytes() const {
    const int scales = eight_bit ? kPageTokens * ceil_div(shape.head_dim, kScaleDims) : 0;
    return element_bytes() + scales * static_cast<int>(sizeof(Bits16));
  }
  [[nodiscard]] size_t page_bytes() const { return size_t{2} * shape.kv_heads * half_bytes(); }

  [[nodiscard]] CRIA_HOST_DEVICE std::byte* half(int page, int kv_head, bool values) const {
    return data + page * page_stride + (2 * kv_head + (values ? 1 : 0)) * half_bytes();
  }
  /// Where the 16 tokens' scales for dimension `dim` are in a half, in bytes.
  [[nodiscard]] CRIA_HOST_DEVICE int scales_offset(int dim) const {
    return element_bytes() + dim / kScaleDims * kPageTokens * static_cast<int>(sizeof(Bits16));
  }
};

/// The scale of 8-bit codes. It is a bf16, for the range, and rounded up so that no code passes
/// 127.
struct CodeScale {
  /// Larger for a larger value, and largest for NaN.
  CRIA_HOST_DEVICE static uint32_t magnitude(float value) { return bits_of(value) & 0x7FFFFFFF; }

  /// NaN and infinity get an infinite scale and codes of 0, so they are read back as NaN.
  CRIA_HOST_DEVICE explicit CodeScale(uint32_t largest_magnitude) {
    constexpr uint32_t kInfinity = 0x7F800000;
    const float largest = float_of(largest_magnitude < kInfinity ? largest_magnitude : kInfinity);
    bits = static_cast<Bits16>((bits_of(largest / 127) + 0xFFFF) >> 16);
  }

  [[nodiscard]] CRIA_HOST_DEVICE int8_t code(float value) const {
    const float steps = value / float_of(uint32_t{bits} << 16);
    return fabsf(steps) < 127.5F ? static_cast<int8_t>(rintf(steps)) : 0;
  }

  Bits16 bits;
};

}  // namespace cria
