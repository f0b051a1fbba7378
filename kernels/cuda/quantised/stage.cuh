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
  __device__ void start(const MatmulPlan& plan, int tile) {
    const PackedPart& part = plan.weights.packed.part_of(tile);
    record_pieces_ = part.format.record_pieces;
    slot_pieces_ = part.format.slot_pieces;
    slot_reciprocal_ = part.format.slot_reciprocal;
    first_ = part.data + static_cast<size_t>(tile - part.first_tile) * part.tile_pieces + lane_id();
    slots_start_ = plan.k_tiles * record_pieces_;
  }

  /// Moves to another tile of the same format.
  __device__ void skip(int pieces) { first_ += pieces; }

  __device__ void fetch(int k_tile, int count, uint4* stage) const {
    uint4* to = stage + lane_id();
    const int pieces = count * record_pieces_;
    copy_records(to, first_ + k_tile * record_pieces_, pieces - lane_id(),
                 std::make_integer_sequence<int, kStagePieces / kWarpSize>());
    const int first_slot = slot_of(slot_reciprocal_, 4 * k_tile);
    const int last_slot = slot_of(slot_reciprocal_, 4 * (k_tile + count) - 1);
    copy_piece_async<0>(to + pieces, first_ + (slots_start_ + first_slot * slot_pieces_),
                        (last_slot - first_slot) * slot_pieces_ + (slot_pieces_ - lane_id()));
  }

 private:
  template <int... Round>
  __device__ static void copy_records(uint4* to, const uint4* from, int count,
                                      std::integer_sequence<int, Round...>) {
    (copy_piece_async<Round * kWarpSize>(to, from, count), ...);
  }

  const uint4* first_;  // the lane's first piece
  int slots_start_;
  int record_pieces_;
  int slot_pieces_;
  uint32_t slot_reciprocal_;
};

/// Calls `use(nth, duos)` for each of a stage's `count` k-tiles.
template <class L, class Use>
__device__ void decode_stage(const PackedFormat& format, const uint4* stage, int k_tile, int count,
                             const Use& use) {
  Decoder<L> decode(format, stage + count * L::kRecordPieces, k_tile, lane_id());
#pragma unroll 1
  for (int nth = 0; nth < count; ++nth) {
    use(nth, decode(stage + nth * L::kRecordPieces, nth));
  }
}

/// The same for a full stage, with no branch, so that its loads all start early.
template <class L, class Use>
__device__ void decode_full_stage(const PackedFormat& format, const uint4* stage, int k_tile,
                                  const Use& use) {
  Decoder<L> decode(format, stage + L::kStageKTiles * L::kRecordPieces, k_tile, lane_id());
#pragma unroll
  for (int nth = 0; nth < L::kStageKTiles; ++nth) {
    use(nth, decode(stage + nth * L::kRecordPieces, nth));
  }
}

/// `x` is the first or the second 8 of the lane's 16 columns, of token lane / 4.
__device__ inline void multiply_half(float4& sums, const Duos& weights, int half, const uint4& x) {
  const uint32_t* duos = weights.values + 8 * half;
  mma<__half>(sums, {duos[0], duos[1], duos[2], duos[3]}, x.x, x.y);
  mma<__half>(sums, {duos[4], duos[5], duos[6], duos[7]}, x.z, x.w);
}

}  // namespace cria::cuda
