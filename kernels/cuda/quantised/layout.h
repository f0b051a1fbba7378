#pragma once

// Where each number of a tile lies, which the host's packing and the kernels' decoding agree on.
//
// In a k-tile, lane l of a warp has 16 columns, from 16 * (l % 4) on, of both rows of pair l / 4.
// So it needs only one scale for each row. Tensor cores take two neighbouring columns of a row in
// one register, a duo. A lane's duo 2c + r is columns 2c and 2c + 1 of its row r.
//
// A lane's codes fill `bits` 32-bit words. The words' low halves, taken as one string of bits, hold
// the first column of each duo in turn, and their high halves the second. So one shift and one mask
// give a whole duo. IQ4's codes go through a table instead, in the order of `iq4_nibble`.
//
// A record is [lane][first words], [lane][other words], then [pair][group][factors]. A slot is
// [pair][scales, then offsets or negated zeros if it has them]. Both list a pair's low row first.

#include <algorithm>
#include <iterator>

#include "kernels/cuda/quantised/packed.h"
#include "kernels/named_formats.h"
#include "kernels/shapes.h"

namespace cria::cuda {

/// The kernels have code for each of these, the most used first. One whose scales are not nested
/// serves every format with its bits and values.
inline constexpr WeightFormat kDecoders[] = {
    formats::kQ4_K,  formats::kQ6_K,  formats::kQ4_0,           formats::kQ8_0,
    formats::kQ5_0,  formats::kQ5_K,  formats::kQ3_K,           formats::kQ2_K,
    formats::kIq4Xs, formats::kIq4Nl, {.values = formats::e4m3}};
inline constexpr int kDecoderCount = static_cast<int>(std::size(kDecoders));

inline constexpr unsigned kSuperblockKTiles = WeightFormat::kSuperblock / kTileK;
inline constexpr int kTilePairs = 8;
inline constexpr int kLaneColumns = 16;
inline constexpr int kLaneDuos = 16;
inline constexpr int kPieceBytes = 16;
/// A warp's stage of shared memory holds a few records and their slots. It is five copies of 16
/// bytes by each lane, and has room for a superblock of any 4-bit format.
inline constexpr int kStagePieces = 160;

/// Which of a lane's 32 nibbles holds a column of a duo.
CRIA_HOST_DEVICE constexpr int iq4_nibble(int duo, int column) {
  return duo / 2 * 4 + duo % 2 + 2 * column;
}

template <int Index>
struct Layout {
  static constexpr int kBits = kDecoders[Index].bits;
  static constexpr WeightFormat::Values kValues = kDecoders[Index].values;
  static constexpr int kFirstWords = kBits < 4 ? 2 : 4;
  static constexpr int kOtherWords = kBits - kFirstWords;
  static constexpr int kCodeWords = 32 * kBits;

  // These hold if scales are nested. A factor of 8 bits is stored plus 128. One of 4 bits shares
  // its byte with the offset's factor, which lies above it.
  static constexpr int kFactorBits = kDecoders[Index].factor_bits;
  static constexpr bool kNested = kFactorBits != 0;
  static constexpr bool kOffsets = kDecoders[Index].shift == formats::offset;
  static constexpr int kZero = kDecoders[Index].zero;
  static constexpr int kGroups = kTileK / kDecoders[Index].group;
  static constexpr int kPairFactorBytes = 2 * (kOffsets ? 2 : 1) * kFactorBits / 8;

  static constexpr int kRecordPieces =
      (4 * kCodeWords + kTilePairs * kGroups * kPairFactorBytes) / kPieceBytes;
  /// A stage's k-tiles lie in at most two superblocks, and each has at most two flat groups.
  static constexpr int kStageKTiles =
      std::min(4, kNested ? (kStagePieces - (kOffsets ? 8 : 4)) / kRecordPieces
                          : kStagePieces / (kRecordPieces + 8));
};

/// Calls `call` with a `Layout` of that index.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <int Index = 0, class Call>
CRIA_HOST_DEVICE void with_layout(int decoder, const Call& call) {
  if constexpr (Index + 1 < kDecoderCount) {
    if (decoder != Index) return with_layout<Index + 1>(decoder, call);
  }
  call(Layout<Index>());
}

}  // namespace cria::cuda
