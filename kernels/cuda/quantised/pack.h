#pragma once

#include <cstddef>
#include <span>

#include "kernels/cuda/quantised/packed.h"
#include "kernels/quantised_row.h"

namespace cria::cuda {

/// Packs tiles of one format and width, on the host. Codes, zeros and f16 scales stay exact; wider
/// scales are rounded to f16, in which the kernels multiply.
class TilePacker {
 public:
  static constexpr int kRows = 16;

  /// Throws `Error` if the kernels cannot decode the format.
  TilePacker(const WeightFormat& format, int columns);

  [[nodiscard]] const PackedFormat& packed_format() const { return packed_; }
  [[nodiscard]] size_t tile_bytes() const;

  /// `rows` are the low rows of the tile's pairs, then their high rows. `tile` has `tile_bytes`.
  /// Throws `Error` for a scale or a weight that f16 cannot hold.
  void pack(std::span<const QuantisedRow, kRows> rows, std::span<std::byte> tile) const;

 private:
  [[nodiscard]] int slots() const;
  void pack_slots(std::span<const QuantisedRow, kRows> rows, std::span<std::byte> to) const;

  WeightFormat format_;
  int k_tiles_;
  PackedFormat packed_;
};

}  // namespace cria::cuda
