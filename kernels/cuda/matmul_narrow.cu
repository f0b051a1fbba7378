// The matmul for up to 8 tokens, which is one pass over the weights. One block on each
// multiprocessor walks over 16-row tiles. Each warp sums one part of k through a ring of its own,
// so with 4 stages 48 to 64 KiB are always in flight, across tiles too, with one barrier a tile.

#include <algorithm>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/matmul_tiles.cuh"
#include "kernels/cuda/rms_norm.cuh"

namespace cria::cuda {
namespace {

static_assert(kMatmulWarps == kParts && kMatmulThreads == kNormThreads);

constexpr int kMaxStages = 6;
// Every block repeats a built-in norm, which for more tokens costs more than a launch.
constexpr int kMaxNormTokens = 4;
// Half of an sm_90 multiprocessor, so that the next kernel can start beside this one.
constexpr size_t kMaxSharedBytes = 113 << 10;

struct alignas(128) Shared {
  float4 part_sums[2][kParts][kWarpSize];  // alternate tiles take turns
  float norm_sums[kMaxNormTokens * kNormWarps];
  // Followed by the warps' rings, and by the normalised tokens if the norm is built in.
};

using Stage = uint4[kTilePieces];

/// Shortens the rings to what the device has room for, and gives the bytes up to their end.
size_t fit_rings(const Queue& queue, MatmulPlan& plan) {
  plan.stages = fit_stages(plan.tuning.narrow_stages, sizeof(Stage) * kParts,
                           queue.max_shared_bytes - sizeof(Shared));
  return sizeof(Shared) + sizeof(Stage) * kParts * plan.stages;
}

/// Offset by 64 bytes, so that the two tokens that 8 lanes read lie in different banks.
__host__ __device__ int staged_stride(int columns) { return round_up(columns, kStepColumns) + 32; }

/// One warp's stream of weights: its part of each of the block's tiles in turn.
class WeightRing {
 public:
  __device__ WeightRing(const MatmulPlan& plan, Stage* stages)
      : stages_(stages), begin_(plan.first_step(warp_id())), end_(plan.first_step(warp_id() + 1)) {
    start_tile(plan, static_cast<int>(blockIdx.x));
    for (int stage = 0; stage < plan.stages; ++stage) refill(plan);
    prefetch_beyond(plan);
  }

  [[nodiscard]] __device__ int begin() const { return begin_; }
  [[nodiscard]] __device__ int end() const { return end_; }

  [[nodiscard]] __device__ const uint4* wait_for_oldest(const MatmulPlan& plan) const {
    wait_for_copies<kMaxStages - 1>(plan.stages - 1);
    __syncwarp();
    return stages_[oldest_];
  }

  /// Replaces the oldest stage with the next of the stream.
  __device__ void refill(const MatmulPlan& plan) {
    __syncwarp();
    if (tile_ < plan.pairs.tiles() && begin_ < end_) {
      fetcher_.fetch(plan.weights, step_, stages_[oldest_]);
      if (++step_ == end_) start_tile(plan, tile_ + static_cast<int>(gridDim.x));
    }
    commit_copies();
    if (++oldest_ == plan.stages) oldest_ = 0;
  }

 private:
  /// Asks the L2 cache for the part of the stream that follows what the ring holds.
  __device__ void prefetch_beyond(const MatmulPlan& plan) const {
    int step = step_;
    for (int tile = tile_, left = plan.tuning.prefetch_steps; left > 0 && tile < plan.pairs.tiles();
         tile += static_cast<int>(gridDim.x)) {
      prefetch_tile(plan, tile, step, min(step + left, end_));
      left -= end_ - step;
      step = begin_;
    }
  }

  __device__ void start_tile(const MatmulPlan& plan, int tile) {
    tile_ = tile;
    fetcher_.start(plan, tile);
    step_ = begin_;
  }

  Stage* stages_;
  int begin_;
  int end_;
  int oldest_ = 0;
  int tile_ = 0;
  TileFetcher fetcher_;
  int step_ = 0;
};

/// The lane's pieces of the tokens for one step.
struct Inputs {
  uint4 sides[2] = {};

  __device__ Inputs(const MatmulPlan& plan, const Bits16* x, int stride, int step) {
    const int token = lane_id() / 4;
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const int column = step * kStepColumns + (4 * side + lane_id() % 4) * kPieceElements;
      if (token < plan.tokens && column < plan.weights.columns) {
        sides[side] = *reinterpret_cast<const uint4*>(x + token * stride + column);
      }
    }
  }
};

/// `inputs` are those of the part's first step, before and after: they are loaded a step ahead.
/// `steps_left` counts down the warp's whole stream.
template <class T>
__device__ float4 sum_part(const MatmulPlan& plan, WeightRing& ring, const Bits16* x, int stride,
                           Inputs& inputs, int& steps_left) {
  float4 sums = {};
  for (int step = ring.begin(); step < ring.end(); ++step) {
    if (steps_left-- == plan.tuning.lead_steps) admit_next_kernel();
    const uint4* tile = ring.wait_for_oldest(plan);
    const WeightFragment sides[2] = {{tile, 0}, {tile, 1}};
    ring.refill(plan);
    sides[0].multiply<T>(sums, inputs.sides[0]);
    sides[1].multiply<T>(sums, inputs.sides[1]);
    inputs = Inputs(plan, x, stride, step + 1 < ring.end() ? step + 1 : ring.begin());
  }
  return sums;
}

__device__ float4 add_parts(const float4 (&part_sums)[kParts][kWarpSize], int groups) {
  const int group_parts = kParts / groups;
  float4 total = {};
  float4 group = {};
#pragma unroll
  for (int part = 0; part < kParts; ++part) {
    add_to(group, part_sums[part][lane_id()]);
    if (((part + 1) & (group_parts - 1)) != 0) continue;
    add_to(total, group);
    group = {};
  }
  return total;
}

/// `NormTokens` is 0 to read `x`, or else the most tokens that the built-in norm takes.
template <class T, int NormTokens>
__global__ void __launch_bounds__(kMatmulThreads, 2)
    multiply_narrow(const __grid_constant__ MatmulPlan plan, const Bits16* x, NormInput norm) {
  Shared& shared = *dynamic_shared<Shared>();
  auto* rings = reinterpret_cast<Stage*>(&shared + 1);
  WeightRing ring(plan, rings + warp_id() * plan.stages);
  int steps_left =
      (ring.end() - ring.begin()) *
      ceil_div(plan.pairs.tiles() - static_cast<int>(blockIdx.x), static_cast<int>(gridDim.x));
  wait_for_previous_kernel(steps_left <= plan.tuning.lead_steps);

  int stride = plan.weights.columns;
  if constexpr (NormTokens > 0) {
    auto* staged = reinterpret_cast<Bits16*>(rings + kParts * plan.stages);
    stride = staged_stride(stride);
    normalise_rows<T, NormTokens>(norm, 0, plan.tokens, plan.weights.columns, staged, stride,
                                  shared.norm_sums);
    __syncthreads();
    x = staged;
  }

  Inputs inputs(plan, x, stride, ring.begin());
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
        sum_part<T>(plan, ring, x, stride, inputs, steps_left);
    __syncthreads();
    if (finishes) {
      const float4 total = add_parts(shared.part_sums[turn % 2], plan.groups);
      writers[0].write<T>(plan.epilogue, plan.pairs, total.x, total.z);
      writers[1].write<T>(plan.epilogue, plan.pairs, total.y, total.w);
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
  const size_t bytes = fit_rings(queue, plan);
  launch_narrow<0>(queue, plan, x, {}, bytes);
}

bool try_norm_matmul_narrow(const Queue& queue, MatmulPlan plan, const NormInput& input) {
  const size_t bytes =
      fit_rings(queue, plan) + sizeof(Bits16) * plan.tokens * staged_stride(plan.weights.columns);
  if (input.shift != nullptr ||
      plan.tokens > std::min(plan.tuning.norm_tokens, plan.tuning.narrow_tokens) ||
      bytes > std::min(kMaxSharedBytes, queue.max_shared_bytes)) {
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
