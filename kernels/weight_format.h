#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/dtype.h"

namespace cria {

/// How a quantised matrix spells its weights. Each weight has a code of a few bits, and each group
/// of neighbouring columns in a row has a scale:
///
///     weight = scale * (value(code) - zero) + offset
///
/// Every supported file's type is one of these exactly, so loading only moves bits.
struct WeightFormat {
  enum class Values : uint8_t {
    integer,  ///< The code itself.
    iq4,      ///< `kIq4Values[code]`, for 4 bits.
    e4m3,     ///< The 8-bit float with these bits.
  };

  /// What each group has besides its scale.
  enum class Shift : uint8_t {
    none,
    zero,    ///< A zero of its own, from 0 to 255, in place of `WeightFormat::zero`.
    offset,  ///< An offset, in f16.
  };

  /// Columns that share the outer factors of nested scales.
  static constexpr int kSuperblock = 256;

  int bits = 8;  ///< 2, 3, 4, 5, 6 or 8.
  Values values = Values::integer;
  int zero = 0;
  /// 16 for 2, 3 and 6 bits. Otherwise a multiple of 32, and a row's last group may be shorter.
  int group = 32;
  Dtype scale_type = Dtype::f16;
  Shift shift = Shift::none;
  /// If it is not 0, scales are nested: a superblock has a scale and an offset in f16, and each
  /// group multiplies them by integers of its own. Those take 4 bits, unsigned, or 8, signed.
  int factor_bits = 0;

  bool operator==(const WeightFormat&) const = default;

  [[nodiscard]] constexpr bool nested() const { return factor_bits != 0; }
  [[nodiscard]] constexpr int groups(int columns) const { return (columns + group - 1) / group; }
  /// The scales, and the offsets if it has them, that are stored as floats in a row.
  [[nodiscard]] constexpr int float_scales(int columns) const {
    return nested() ? columns / kSuperblock : groups(columns);
  }

  /// `columns` is a multiple of 32, and of a superblock if scales are nested.
  [[nodiscard]] constexpr size_t row_bytes(int columns) const {
    const size_t offsets = shift == Shift::offset ? 1 : 0;
    const size_t group_bits = (1 + offsets) * factor_bits + (shift == Shift::zero ? 8 : 0);
    return (static_cast<size_t>(columns) * bits + groups(columns) * group_bits) / 8 +
           float_scales(columns) * (size_of(scale_type) + offsets * sizeof(Bits16));
  }
};

/// The levels of GGUF's IQ4 types, which lie closer together near zero, as weights do.
inline constexpr int8_t kIq4Values[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                          1,    13,   25,  38,  53,  69,  89,  113};

/// E4M3 has no infinity, and all ones but the sign is NaN.
inline float widen_e4m3(uint8_t code) {
  if ((code & 0x7F) == 0x7F) return widen_f16(0x7E00);
  // As an f16, the same exponent and mantissa have a bias of 15 in place of 7.
  return 256 * widen_f16(static_cast<Bits16>((code & 0x80) << 8 | (code & 0x7F) << 7));
}

}  // namespace cria
