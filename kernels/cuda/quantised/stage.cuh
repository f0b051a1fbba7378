#pragma once

// What the narrow and the wide matmul of quantised weights share. They cut the columns into parts
// and splits as matmul/tiles.cuh describes. A k-tile has too few bytes to be worth a wait, so a
// warp's stage holds up to four of one part: their records, and then their slots.

#include "kernels/cuda/matmul/tiles.cuh"
#include "kernels/cuda/quantised/decode.cuh"

namespace cria::cuda {

/// A warp's copying of one tile.
class RecordFetcher {
 public:
  __device__ void start(const Matrix& weights, int tile) {
    const PackedPart& part = weights.packed.part_of(tile);
    record_pieces_ = part.format.record_pieces;
    slot_pieces_ = part.format.slot_pieces;
    slot_reciprocal_ = part.format.slot_reciprocal;
    records_ =
        part.data + static_cast<size_t>(tile - part.first_tile) * part.tile_pieces + lane_id();
    slots_ = records_ + ceil_div(weights.columns, kTileK) * record_pieces_;
  }

  __device__ void fetch(int k_tile, int count, uint4* stage) const {
    const uint4* from = records_ + k_tile * record_pieces_;
    uint4* to = stage + lane_id();
    const int pieces = count * record_pieces_;
#pragma unroll
    for (int first = 0; first < kStagePieces; first += kWarpSize) {
      copy_async_if(first < pieces - lane_id(), to + first, from + first);
    }
    const int first_slot = slot_of(slot_reciprocal_, 4 * k_tile);
    const int last_slot = slot_of(slot_reciprocal_, 4 * (k_tile + count) - 1);
    copy_async_if(lane_id() < (last_slot - first_slot + 1) * slot_pieces_, to + pieces,
                  slots_ + first_slot * slot_pieces_);
  }

 private:
  // The lane's first piece of each.
  const uint4* records_;
  const uint4* slots_;
  int record_pieces_;
  int slot_pieces_;
  uint32_t slot_reciprocal_;
};

/// Calls `use(nth, duos)` for each of a stage's `count` k-tiles, of which there is at least one.
template <bool Unrolled, class Use>
__device__ void decode_stage(const PackedFormat& format, const uint4* stage, int k_tile, int count,
                             const Use& use) {
  with_layout(format.decoder, [&]<class L>(L) {
    const Decoder<L> decode(format, stage + count * L::kRecordPieces, k_tile, lane_id());
    if constexpr (Unrolled) {
#pragma unroll
      for (int nth = 0; nth < L::kStageKTiles; ++nth) {
        if (nth > 0 && nth == count) break;
        use(nth, decode(stage + nth * L::kRecordPieces, k_tile + nth));
      }
    } else {
#pragma unroll 1
      for (int nth = 0; nth < count; ++nth) {
        use(nth, decode(stage + nth * L::kRecordPieces, k_tile + nth));
      }
    }
  });
}

/// `x` is the first or the second 8 of the lane's 16 columns, of token lane / 4.
__device__ inline void multiply_half(float4& sums, const Duos& weights, int half, const uint4& x) {
  const uint32_t* duos = weights.values + 8 * half;
  mma<__half>(sums, {duos[0], duos[1], duos[2], duos[3]}, x.x, x.y);
  mma<__half>(sums, {duos[4], duos[5], duos[6], duos[7]}, x.z, x.w);
}

}  // namespace cria::cuda
