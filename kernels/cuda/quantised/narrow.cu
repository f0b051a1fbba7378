// The matmul of quantised weights for up to 4 tokens. As in matmul/narrow.cu, one block on each
// multiprocessor walks over the tiles, and each warp sums one part through its own ring of stages.
// Here the tokens lie whole in shared memory: fetched again for each tile, they would be nearly as
// many bytes as the weights.

#include <algorithm>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/quantised/stage.cuh"
#include "kernels/cuda/rms_norm.cuh"

namespace cria::cuda {
namespace {

constexpr int kMaxTokens = 4;
// Over 48 KiB are then in flight, which is about three times what hides the latency of memory.
constexpr int kMaxStages = 4;
// With fewer, too few bytes are in flight, and the wide kernel is better.
constexpr int kLeastStages = 3;
constexpr int kWarpStageBytes = sizeof(uint4) * kStagePieces;
constexpr size_t kStageBytes = kWarpStageBytes * kParts;

struct alignas(128) Shared {
  /// Double-buffered from one tile to the next. For each pair and token, its two rows' sums.
  float2 part_sums[2][kParts][kTilePairs * kMaxTokens];
  float norm_sums[kMaxTokens * kNormWarps];
  // Followed by the warps' rings, and by the tokens.
};

/// Of a token in shared memory. Eight lanes read every other piece of two tokens at once, so an odd
/// number puts them in different banks.
__host__ __device__ int token_pieces(const MatmulPlan& plan) {
  return plan.k_tiles * kRowPieces + 1;
}

size_t bytes_besides_rings(const MatmulPlan& plan) {
  return sizeof(Shared) + sizeof(uint4) * plan.tokens * token_pieces(plan);
}

/// Fetches one warp's stages ahead of their use: those of its part of each of the block's tiles.
class Ring {
 public:
  /// Fetches only weights, so it may come before the wait for the previous kernel.
  __device__ Ring(const MatmulPlan& plan, uint4* rings)
      : first_(reinterpret_cast<char*>(rings + warp_id() * plan.stages * kStagePieces)),
        bytes_(plan.stages * kWarpStageBytes),
        begin_(plan.first_k_tile(warp_id())),
        end_(plan.first_k_tile(warp_id() + 1)) {
    start_format(plan);
#pragma unroll 1
    for (int stage = 0; stage < plan.stages; ++stage) refill(plan);
  }

  [[nodiscard]] __device__ int begin() const { return begin_; }
  [[nodiscard]] __device__ int end() const { return end_; }

  [[nodiscard]] __device__ const uint4* wait_for_oldest(const MatmulPlan& plan) const {
    wait_for_copies<kMaxStages - 1>(plan.stages - 1);
    __syncwarp();
    return oldest();
  }

  /// Replaces the oldest stage with the next.
  __device__ void refill(const MatmulPlan& plan) {
    __syncwarp();
    if (k_tile_ < end_) {
      const int count = min(stage_k_tiles_, end_ - k_tile_);
      fetcher_.fetch(k_tile_, count, oldest());
      k_tile_ += count;
      if (k_tile_ == end_) next_tile(plan);
    }
    commit_copies();
    oldest_ += kWarpStageBytes;
    if (oldest_ == bytes_) oldest_ = 0;
  }

 private:
  [[nodiscard]] __device__ uint4* oldest() const {
    return reinterpret_cast<uint4*>(first_ + oldest_);
  }

  __device__ void next_tile(const MatmulPlan& plan) {
    tile_ += static_cast<int>(gridDim.x);
    if (tile_ >= format_end_) return start_format(plan);
    k_tile_ = begin_;
    fetcher_.skip(stride_);
  }

  __device__ void start_format(const MatmulPlan& plan) {
    k_tile_ = tile_ < plan.pairs.tiles() ? begin_ : end_;
    if (k_tile_ == end_) return;
    const PackedPart& part = plan.weights.packed.part_of(tile_);
    fetcher_.start(plan, tile_);
    format_end_ = plan.weights.packed.end_of_part(tile_, plan.pairs.tiles());
    stride_ = static_cast<int>(gridDim.x) * part.tile_pieces;
    stage_k_tiles_ = part.format.stage_k_tiles;
  }

  char* first_;
  int bytes_;
  int oldest_ = 0;  // in bytes
  // The warp's part of each tile, in k-tiles.
  int begin_;
  int end_;
  // The next to fetch. Once there is none, `k_tile_` stays at `end_`.
  int tile_ = static_cast<int>(blockIdx.x);
  int k_tile_ = 0;
  // Of its format: the first tile in another, and the pieces from one of the block's tiles to the
  // next.
  int format_end_ = 0;
  int stride_ = 0;
  int stage_k_tiles_ = 0;
  RecordFetcher fetcher_{};
};

/// Brings the tokens to shared memory, from `x`, or else through the norm.
__device__ void stage_tokens(const MatmulPlan& plan, const Bits16* x, const NormInput& norm,
                             const HeldGains& gains, uint4* to, float* norm_sums) {
  const int columns = plan.weights.columns;
  const int pieces = columns / kPieceElements;
  const int stride = token_pieces(plan);
  auto* elements = reinterpret_cast<Bits16*>(to);
  if (x != nullptr) {
    // Plain loads, since a wait for copies would be one for all the weights' stages too.
#pragma unroll 1
    for (int token = 0; token < plan.tokens; ++token) {
      const uint4* from = reinterpret_cast<const uint4*>(x) + token * pieces;
      constexpr int kAtOnce = 8;
#pragma unroll 1
      for (int first = thread_id(); first < pieces; first += kAtOnce * kMatmulThreads) {
        uint4 held[kAtOnce] = {};
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
          if (first + i * kMatmulThreads < pieces) held[i] = from[first + i * kMatmulThreads];
        }
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
          if (first + i * kMatmulThreads >= pieces) break;
          to[token * stride + first + i * kMatmulThreads] = held[i];
        }
      }
    }
  } else if (plan.tokens == 1) {
    normalise_rows<__half, 1>(norm, gains, 0, 1, columns, elements, 0, norm_sums);
  } else {
    // Four rows at once would spill registers on some cards.
#pragma unroll 1
    for (int first = 0; first < plan.tokens; first += 2) {
      normalise_rows<__half, 2>(norm, gains, first, min(2, plan.tokens - first), columns,
                                elements + first * stride * kPieceElements, stride * kPieceElements,
                                norm_sums + first * kNormWarps);
    }
  }
  // A row may end half-way through a k-tile.
  if (warp_id() < plan.tokens && pieces + lane_id() < stride) {
    to[warp_id() * stride + pieces + lane_id()] = {};
  }
  __syncthreads();
}

/// Sums the warp's part of one tile. `x` is the lane's first piece of its token in that part.
template <class L>
__device__ float4 sum_part(const MatmulPlan& plan, const PackedFormat& format, Ring& ring,
                           const uint4* x) {
  float4 sums = {};
#pragma unroll 1
  for (int k_tile = ring.begin(); k_tile < ring.end(); k_tile += L::kStageKTiles) {
    const auto multiply = [&](int nth, const Duos& weights) {
      const uint4 first = x[nth * kRowPieces];
      const uint4 second = x[nth * kRowPieces + 1];
      multiply_half(sums, weights, 0, first);
      multiply_half(sums, weights, 1, second);
    };
    const uint4* stage = ring.wait_for_oldest(plan);
    if (k_tile + L::kStageKTiles > ring.end()) {
      decode_stage<L>(format, stage, k_tile, ring.end() - k_tile, multiply);
    } else {
      decode_full_stage<L>(format, stage, k_tile, multiply);
    }
    ring.refill(plan);
    x += L::kStageKTiles * kRowPieces;
  }
  return sums;
}

/// Reads `x`, or if that is null, normalises the tokens itself.
__global__ void __launch_bounds__(kMatmulThreads, 2)
    multiply_packed_narrow(const __grid_constant__ MatmulPlan plan, const Bits16* x,
                           NormInput norm) {
  Shared& shared = *dynamic_shared<Shared>();
  auto* rings = reinterpret_cast<uint4*>(&shared + 1);
  uint4* tokens = rings + kParts * plan.stages * kStagePieces;
  HeldGains gains{};
  if (x == nullptr) gains.fetch(norm.gain, plan.weights.columns);
  Ring ring(plan, rings);
  int k_tiles_left =
      (ring.end() - ring.begin()) *
      ceil_div(plan.pairs.tiles() - static_cast<int>(blockIdx.x), static_cast<int>(gridDim.x));
  wait_for_previous_kernel(k_tiles_left <= plan.tuning.lead_k_tiles);

  stage_tokens(plan, x, norm, gains, tokens, shared.norm_sums);
  // A token past the last repeats it, and its products are dropped.
  const uint4* own_x = tokens + ring.begin() * kRowPieces + lane_id() % 4 * 2 +
                       min(lane_id() / 4, plan.tokens - 1) * token_pieces(plan);

  unsigned turn = 0;
  PairWriter writer;
  PackedFormat format;
  int format_end = 0;
  for (auto tile = static_cast<int>(blockIdx.x); tile < plan.pairs.tiles();
       tile += static_cast<int>(gridDim.x), ++turn) {
    k_tiles_left -= ring.end() - ring.begin();
    if (k_tiles_left < plan.tuning.lead_k_tiles) admit_next_kernel();
    // Warps take turns to finish a tile, while the others go on to the next.
    const bool finishes = static_cast<int>(turn % kParts) == warp_id();
    if (finishes) {
      writer = PairWriter(plan.epilogue, plan.pairs, lane_id() % kMaxTokens, plan.tokens,
                          plan.pairs.low_row(kTilePairs * tile) + lane_id() / kMaxTokens);
    }
    if (tile >= format_end) {
      format = plan.weights.packed.part_of(tile).format;
      format_end = plan.weights.packed.end_of_part(tile, plan.pairs.tiles());
    }
    float4 sums;
    with_layout(format.decoder, [&]<class L>(L) { sums = sum_part<L>(plan, format, ring, own_x); });
    auto& part_sums = shared.part_sums[turn % 2];
    if (lane_id() % 4 < kMaxTokens / 2) {
      reinterpret_cast<float4*>(part_sums[warp_id()])[lane_id() / 4 * 2 + lane_id() % 4] = {
          sums.x, sums.z, sums.y, sums.w};
    }
    __syncthreads();
    if (finishes) {
      const float2 total = add_parts(part_sums, plan.splits);
      writer.write(plan.epilogue, plan.pairs, total.x, total.y);
    }
  }
}

}  // namespace

int packed_narrow_stages(const Queue& queue, const MatmulPlan& plan) {
  const size_t room = std::min(kHalfSharedBytes, queue.max_shared_bytes);
  const size_t taken = bytes_besides_rings(plan);
  if (plan.tokens > std::min(kMaxTokens, plan.tuning.narrow_tokens) ||
      taken + kLeastStages * kStageBytes > room) {
    return 0;
  }
  return fit_stages(std::min(plan.tuning.narrow_stages, kMaxStages), kStageBytes, room - taken);
}

void matmul_packed_narrow(const Queue& queue, MatmulPlan plan, const Bits16* x,
                          const NormInput& norm) {
  plan.stages = packed_narrow_stages(queue, plan);
  const Grid grid{dim3(std::min(plan.pairs.tiles(), queue.multiprocessors)), kMatmulThreads,
                  bytes_besides_rings(plan) + kStageBytes * plan.stages};
  launch(queue, "run the narrow matmul", multiply_packed_narrow, grid, plan, x, norm);
}

}  // namespace cria::cuda
