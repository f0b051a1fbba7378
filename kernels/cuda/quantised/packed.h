#pragma once

// A quantised matrix on the device. It is stored a tile at a time, which is 8 pairs of rows, so
// that a warp reads one stream of bytes:
//   records  one for each k-tile (64 columns): the codes, then the factors of nested scales
//   slots    one for each group, or each superblock if scales are nested: the scales in f16
// layout.h has the details.

#include <vector_types.h>

#include <cstdint>

#include "kernels/shapes.h"
#include "kernels/weight_format.h"

namespace cria::cuda {

/// The columns of a k-tile, in a 16-bit matrix too.
inline constexpr int kTileK = 64;

/// What kernels need to know of a `WeightFormat` at run time. Sizes are in 16-byte pieces.
struct PackedFormat {
  int decoder = 0;  ///< An index into `kDecoders`.
  int record_pieces = 0;
  int slot_pieces = 0;
  int slot_columns = 0;
  uint32_t slot_reciprocal = 0;  ///< 2^32 * 16 / slot_columns, rounded up.
  int stage_k_tiles = 0;         ///< The most that a warp fetches at once.
  WeightFormat::Shift shift = WeightFormat::Shift::none;
  uint32_t negated_zeros = 0;  ///< Minus `WeightFormat::zero`, twice, in f16.
};

/// Tiles in one format.
struct PackedPart {
  const uint4* data = nullptr;  ///< [tiles][tile_pieces]
  int tile_pieces = 0;
  int first_tile = INT32_MAX;  ///< Among the whole matrix's. No tile reaches an unused part.
  PackedFormat format;
};

struct PackedMatrix {
  static constexpr int kMostParts = 3;

  PackedPart parts[kMostParts];
  /// From a pair's low row to its high one. It must be what the matmul's epilogue combines, if
  /// that combines any.
  int pair_distance = 8;

  [[nodiscard]] CRIA_HOST_DEVICE const PackedPart& part_of(int tile) const {
    return parts[(tile >= parts[1].first_tile ? 1 : 0) + (tile >= parts[2].first_tile ? 1 : 0)];
  }

  /// Where the part that has `tile` ends, in a matrix of `tiles`.
  [[nodiscard]] CRIA_HOST_DEVICE int end_of_part(int tile, int tiles) const {
    const int next = parts[tile < parts[1].first_tile ? 1 : 2].first_tile;
    return tile < next && next < tiles ? next : tiles;
  }
};

}  // namespace cria::cuda
