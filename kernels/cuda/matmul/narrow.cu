// The matmul for up to 8 tokens, which is one pass over the weights. One block on each
// multiprocessor walks over 16-row tiles. Each warp sums one part (an eighth of the columns), a
// k-tile (64 columns) at a time, through its own ring buffer of stages in shared memory. With 4
// stages, 48 to 64 KiB are always in flight, across tiles too, and a tile costs one barrier. The
// tokens come through the ring beside the weights, so the loop waits on no other load.

#include <algorithm>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/matmul/tiles.cuh"
#include "kernels/cuda/rms_norm.cuh"

namespace cria::cuda {
namespace {

static_assert(kMatmulWarps == kParts && kMatmulThreads == kNormThreads);

constexpr int kMaxStages = 6;
// Every block repeats a fused norm, which for more tokens costs more than a launch.
constexpr int kMaxNormTokens = 4;

struct alignas(128) Shared {
  float4 part_sums[2][kParts][kWarpSize];  // double-buffered from one tile to the next
  float norm_sums[kMaxNormTokens * kNormWarps];
  // Followed by the warps' rings, and by the normalised tokens if the norm is fused in.
};

/// A stage holds one k-tile of a tile's weights, then the same columns of `tokens` tokens.
__host__ __device__ int stage_pieces(int tokens) { return kTilePieces + tokens * kRowPieces; }

/// Sets `plan.stages` to what the device has room for. Returns the bytes of `Shared` and the rings.
size_t fit_rings(const Queue& queue, MatmulPlan& plan, int ring_tokens) {
  const size_t stage_bytes = sizeof(uint4) * stage_pieces(ring_tokens) * kParts;
  plan.stages =
      fit_stages(plan.tuning.narrow_stages, stage_bytes, queue.max_shared_bytes - sizeof(Shared));
  return sizeof(Shared) + stage_bytes * plan.stages;
}

/// Of the normalised tokens in shared memory. Padded by 64 bytes, so that the two tokens that 8
/// lanes read at once lie in different banks.
__host__ __device__ int staged_stride(int columns) { return round_up(columns, kTileK) + 32; }

/// Fetches one warp's k-tiles ahead of their use: those of its part of each of the block's tiles in
/// turn. With the weights come the same columns of the first `tokens` rows of `x`.
class Ring {
 public:
  /// Fetches only weights, so it may come before the wait for the previous kernel.
  __device__ Ring(const MatmulPlan& plan, const Bits16* x, int tokens, uint4* rings)
      : x_(x),
        tokens_(tokens),
        stages_(rings + warp_id() * plan.stages * stage_pieces(tokens)),
        begin_(plan.first_k_tile(warp_id())),
        end_(plan.first_k_tile(warp_id() + 1)) {
    start_tile(plan, static_cast<int>(blockIdx.x));
    while (first_stages_ < plan.stages && has_more(plan)) {
      fetch_weights(plan, stage(first_stages_++));
    }
    prefetch_beyond(plan);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      token_rows_[half].set_row(0, own_token(half), plan.tokens, plan.weights.columns);
    }
  }

  /// Completes the first stages, once the previous kernel has written the tokens.
  __device__ void fetch_first_tokens(const MatmulPlan& plan) const {
#pragma unroll 1
    for (int index = 0, k_tile = begin_; index < plan.stages; ++index) {
      if (index < first_stages_) fetch_tokens(plan, k_tile, stage(index));
      commit_copies();
      if (++k_tile >= end_) k_tile = begin_;
    }
  }

  [[nodiscard]] __device__ int begin() const { return begin_; }
  [[nodiscard]] __device__ int end() const { return end_; }

  [[nodiscard]] __device__ const uint4* wait_for_oldest(const MatmulPlan& plan) const {
    wait_for_copies<kMaxStages - 1>(plan.stages - 1);
    __syncwarp();
    return stage(oldest_);
  }

  /// Replaces the oldest stage with the next k-tile.
  __device__ void refill(const MatmulPlan& plan) {
    __syncwarp();
    if (has_more(plan)) {
      fetch_tokens(plan, k_tile_, stage(oldest_));
      fetch_weights(plan, stage(oldest_));
    }
    commit_copies();
    if (++oldest_ == plan.stages) oldest_ = 0;
  }

 private:
  [[nodiscard]] __device__ uint4* stage(int index) const {
    return stages_ + index * stage_pieces(tokens_);
  }

  [[nodiscard]] __device__ bool has_more(const MatmulPlan& plan) const {
    return tile_ < plan.pairs.tiles() && begin_ < end_;
  }

  /// Fetches the next k-tile, and moves on to the one after.
  __device__ void fetch_weights(const MatmulPlan& plan, uint4* to) {
    fetcher_.fetch(plan.weights, k_tile_, to);
    if (++k_tile_ == end_) start_tile(plan, tile_ + static_cast<int>(gridDim.x));
  }

  /// Eight lanes take a token, so a lane has one of tokens 0 to 3 and one of tokens 4 to 7.
  __device__ static int own_token(int half) { return 4 * half + lane_id() / kRowPieces; }

  __device__ void fetch_tokens(const MatmulPlan& plan, int k_tile, uint4* to) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (own_token(half) >= tokens_) continue;
      token_rows_[half].fetch(x_, plan.weights.columns, k_tile, own_token(0),
                              to + kTilePieces + 4 * half * kRowPieces);
    }
  }

  /// Asks the L2 cache for the k-tiles that follow those in the ring.
  __device__ void prefetch_beyond(const MatmulPlan& plan) const {
    int k_tile = k_tile_;
    for (int tile = tile_, left = plan.tuning.prefetch_k_tiles;
         left > 0 && tile < plan.pairs.tiles(); tile += static_cast<int>(gridDim.x)) {
      prefetch_tile(plan, tile, k_tile, min(k_tile + left, end_));
      left -= end_ - k_tile;
      k_tile = begin_;
    }
  }

  __device__ void start_tile(const MatmulPlan& plan, int tile) {
    tile_ = tile;
    fetcher_.start(plan, tile);
    k_tile_ = begin_;
  }

  const Bits16* x_;
  int tokens_;
  RowFetcher<1, 0> token_rows_[2];
  uint4* stages_;
  // The warp's part of each tile, in k-tiles.
  int begin_;
  int end_;
  int first_stages_ = 0;  // filled by the constructor: all, unless the warp has fewer k-tiles
  int oldest_ = 0;
  // The next to fetch.
  int tile_ = 0;
  TileFetcher fetcher_;
  int k_tile_ = 0;
};

/// The lane's piece of one side of a k-tile of the tokens: from `normalised` if the norm is fused
/// in, else from the stage. A token past the last repeats it, and its products are dropped.
template <bool Normalised>
__device__ uint4 token_piece(const MatmulPlan& plan, const uint4* stage, const Bits16* normalised,
                             int k_tile, int side) {
  const int token = min(lane_id() / 4, plan.tokens - 1);
  const int piece = 4 * side + lane_id() % 4;
  if constexpr (!Normalised) return stage[kTilePieces + piece_index(token, piece)];
  const int columns = plan.weights.columns;
  const int column = k_tile * kTileK + piece * kPieceElements;
  if (column >= columns) return {};
  return *reinterpret_cast<const uint4*>(normalised + token * staged_stride(columns) + column);
}

/// Sums the warp's part of one tile. `k_tiles_left` counts down over all of the warp's tiles.
template <class T, bool Normalised>
__device__ float4 sum_part(const MatmulPlan& plan, Ring& ring, const Bits16* normalised,
                           int& k_tiles_left) {
  float4 sums = {};
  for (int k_tile = ring.begin(); k_tile < ring.end(); ++k_tile) {
    if (k_tiles_left-- == plan.tuning.lead_k_tiles) admit_next_kernel();
    const uint4* stage = ring.wait_for_oldest(plan);
    const WeightFragment weights[2] = {{stage, 0}, {stage, 1}};
    const uint4 tokens[2] = {token_piece<Normalised>(plan, stage, normalised, k_tile, 0),
                             token_piece<Normalised>(plan, stage, normalised, k_tile, 1)};
    ring.refill(plan);
    weights[0].multiply<T>(sums, tokens[0]);
    weights[1].multiply<T>(sums, tokens[1]);
  }
  return sums;
}

/// `NormTokens` is 0 to read `x`, or else the most tokens that the fused norm takes.
template <class T, int NormTokens>
__global__ void __launch_bounds__(kMatmulThreads, 2)
    multiply_narrow(const __grid_constant__ MatmulPlan plan, const Bits16* x, NormInput norm) {
  constexpr bool kNormalises = NormTokens > 0;
  Shared& shared = *dynamic_shared<Shared>();
  auto* rings = reinterpret_cast<uint4*>(&shared + 1);
  auto* normalised = reinterpret_cast<Bits16*>(rings + kParts * plan.stages * kTilePieces);
  const int columns = plan.weights.columns;
  HeldGains gains;
  if constexpr (kNormalises) gains.fetch(norm.gain, columns);
  Ring ring(plan, x, kNormalises ? 0 : plan.tokens, rings);
  int k_tiles_left =
      (ring.end() - ring.begin()) *
      ceil_div(plan.pairs.tiles() - static_cast<int>(blockIdx.x), static_cast<int>(gridDim.x));
  wait_for_previous_kernel(k_tiles_left <= plan.tuning.lead_k_tiles);

  ring.fetch_first_tokens(plan);
  if constexpr (kNormalises) {
    normalise_rows<T, NormTokens>(norm, gains, 0, plan.tokens, columns, normalised,
                                  staged_stride(columns), shared.norm_sums);
    __syncthreads();
  }

  int turn = 0;
  for (auto tile = static_cast<int>(blockIdx.x); tile < plan.pairs.tiles();
       tile += static_cast<int>(gridDim.x), ++turn) {
    // Warps take turns to finish a tile, while the others go on to the next.
    const bool finishes = turn % kParts == warp_id();
    PairWriter writers[2];
    if (finishes) {
      const int row = plan.pairs.low_row(8 * tile) + lane_id() / 4;
      writers[0] = PairWriter(plan.epilogue, plan.pairs, lane_id() % 4 * 2, plan.tokens, row);
      writers[1] = PairWriter(plan.epilogue, plan.pairs, lane_id() % 4 * 2 + 1, plan.tokens, row);
    }
    shared.part_sums[turn % 2][warp_id()][lane_id()] =
        sum_part<T, kNormalises>(plan, ring, normalised, k_tiles_left);
    __syncthreads();
    if (finishes) {
      const float4 total = add_parts(shared.part_sums[turn % 2], plan.splits);
      writers[0].write(plan.epilogue, plan.pairs, total.x, total.z);
      writers[1].write(plan.epilogue, plan.pairs, total.y, total.w);
    }
  }
}

template <int NormTokens>
void launch_narrow(const Queue& queue, const MatmulPlan& plan, const Bits16* x,
                   const NormInput& norm, size_t bytes) {
  const Grid grid{dim3(std::min(plan.pairs.tiles(), queue.multiprocessors)), kMatmulThreads, bytes};
  with_type(plan.weights.dtype, [&]<class T>(T) {
    launch(queue, "run the narrow matmul", multiply_narrow<T, NormTokens>, grid, plan, x, norm);
  });
}

}  // namespace

void matmul_narrow(const Queue& queue, MatmulPlan plan, const Bits16* x) {
  const size_t bytes = fit_rings(queue, plan, plan.tokens);
  launch_narrow<0>(queue, plan, x, {}, bytes);
}

bool try_norm_matmul_narrow(const Queue& queue, MatmulPlan plan, const NormInput& input) {
  const size_t bytes = fit_rings(queue, plan, 0) +
                       sizeof(Bits16) * plan.tokens * staged_stride(plan.weights.columns);
  if (bytes > std::min(kHalfSharedBytes, queue.max_shared_bytes)) {
    return false;
  }
  if (plan.tokens == 1) {
    launch_narrow<1>(queue, plan, nullptr, input, bytes);
  } else {
    launch_narrow<kMaxNormTokens>(queue, plan, nullptr, input, bytes);
  }
  return true;
}

}  // namespace cria::cuda
