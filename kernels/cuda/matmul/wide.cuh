#pragma once

// What the wide matmuls of 16-bit and of quantised weights share: their grid, and all that follows
// the summing of a split. `Sums` is a warp's accumulators, `values[kCount]`. Value i is of the
// block's tile `row_tile(i)`, and of 8 tokens from `first_token(i)` on.

#include <algorithm>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/matmul/tiles.cuh"

namespace cria::cuda {

inline constexpr int kMaxWideStages = 8;
// Two blocks' stages fit only in the data-centre chips' shared memory.
#if __CUDA_ARCH__ == 800 || (__CUDA_ARCH__ >= 900 && __CUDA_ARCH__ < 1200)
inline constexpr int kResidentWideBlocks = 2;
#else
inline constexpr int kResidentWideBlocks = 1;
#endif
inline constexpr int kBlockPairs = 8 * kWideTiles;
// A matrix that is split has at most 2 * kEnoughBlocks blocks.
static_assert(size_t{2} * kEnoughBlocks * kMaxSplitTokens * kBlockPairs / 2 <=
              MatmulWorkspace::kPartials);
static_assert(size_t{kEnoughBlocks} * kMaxSplitTokens / 64 <= MatmulWorkspace::kCounters);

static_assert(kRunPlaces == 64, "a run must fit the largest block");

/// The tokens that one block multiplies, and where its weights are.
struct BlockWork {
  int first_token;
  int end_token;                  ///< Those from here on are another block's, or do not exist.
  const int32_t* rows = nullptr;  ///< Each token's row of the input. Null if that is its index.
  int weight_pieces = 0;          ///< Before its expert's weights.

  [[nodiscard]] __device__ int input_row(int token) const {
    return rows != nullptr ? rows[token] : token;
  }
};

/// A grid of [token blocks][row blocks][splits], so blocks that read the same weights run together.
struct DenseGrid {
  static constexpr bool kRouted = false;

  int first_token;
  MatmulWorkspace workspace;

  [[nodiscard]] __device__ BlockWork work(const MatmulPlan& plan, int block_tokens) const {
    return {first_token + static_cast<int>(blockIdx.x) * block_tokens, plan.tokens};
  }
};

/// A grid of [runs][row blocks][splits] for experts, whose tokens are places.
struct RoutedGrid {
  static constexpr bool kRouted = true;

  const ExpertRun* runs;
  const int32_t* place_tokens;  ///< Null if the input has a row for each place.
  int expert_pieces;

  /// Only the first matmul after the routing reads its input by token.
  [[nodiscard]] __device__ bool follows_routing() const { return place_tokens != nullptr; }

  explicit RoutedGrid(const ExpertInput& input)
      : runs(input.routing.runs),
        place_tokens(input.by_token ? input.routing.place_tokens : nullptr),
        expert_pieces(static_cast<int>(input.expert_bytes / sizeof(uint4))) {}

  [[nodiscard]] static dim3 blocks(const MatmulPlan& plan, const ExpertInput& input) {
    return dim3(input.routing.most_runs(), plan.row_blocks(), plan.splits);
  }

  /// It may be empty. Only the first matmul after the routing has to wait to learn its weights.
  [[nodiscard]] __device__ BlockWork work(const MatmulPlan&, int) const {
    if (follows_routing()) wait_for_previous_kernel(/*admits_next=*/false);
    const int4 run = __ldcg(reinterpret_cast<const int4*>(runs) + blockIdx.x);
    const auto [expert, first, count] = ExpertRun{run.x, run.y, run.z};
    return {first, first + count, place_tokens, expert * expert_pieces};
  }
};

/// Takes the stages' place in shared memory, once they are done with.
template <int Tokens>
struct Products {
  float values[Tokens][2 * kBlockPairs + 4];  // pairs' low rows, then high; 4 of bank padding
};

/// Leaves this split's sums in the workspace. Returns true in the last block to finish among those
/// with the same rows and tokens, whose `sums` then hold all the splits added in order.
template <class Sums>
__device__ bool add_splits(int splits, const MatmulWorkspace& workspace, Sums& sums) {
  constexpr int kCount = Sums::kCount;
  const auto tile = static_cast<int>(blockIdx.y * gridDim.x + blockIdx.x);
  const auto partial = [&](int split, int i) {
    return workspace.partials + ((tile * splits + split) * kCount + i) * kMatmulThreads +
           thread_id();
  };
#pragma unroll
  for (int i = 0; i < kCount; ++i) *partial(static_cast<int>(blockIdx.z), i) = sums.values[i];
  if (!arrives_last(workspace.counters + tile, splits)) return false;

  sums = {};
#pragma unroll 2
  for (int split = 0; split < splits; ++split) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) add_to(sums.values[i], __ldcg(partial(split, i)));
  }
  return true;
}

/// Goes through shared memory, so that neighbouring threads write neighbouring rows.
template <class Sums, int Tokens>
__device__ void write_products(const MatmulPlan& plan, const BlockWork& work, const Sums& sums,
                               Products<Tokens>& shared) {
  __syncthreads();
#pragma unroll
  for (int i = 0; i < Sums::kCount; ++i) {
    const int token = sums.first_token(i) + lane_id() % 4 * 2;
    const int pair = 8 * sums.row_tile(i) + lane_id() / 4;
    shared.values[token][pair] = sums.values[i].x;
    shared.values[token + 1][pair] = sums.values[i].y;
    shared.values[token][kBlockPairs + pair] = sums.values[i].z;
    shared.values[token + 1][kBlockPairs + pair] = sums.values[i].w;
  }
  __syncthreads();

  // Each round stalls on loading the epilogue's operands, so a round takes several tokens.
  constexpr int kAtOnce = Tokens == 16 ? 4 : 8;
  constexpr int kTokensAtOnce = kAtOnce * kMatmulThreads / kBlockPairs;
  const int pair = thread_id() % kBlockPairs;
  if (pair >= 8 * plan.block_tiles) return;
  const int row = plan.pairs.low_row(static_cast<int>(blockIdx.y) * 8 * plan.block_tiles + pair);
  const int skipped = plan.splits_apart ? static_cast<int>(blockIdx.z) * plan.tokens : 0;
#pragma unroll 1
  for (int first = thread_id() / kBlockPairs * kAtOnce; first < Tokens; first += kTokensAtOnce) {
    PairWriter writers[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      writers[i] = PairWriter(plan.epilogue, plan.pairs, skipped + work.first_token + first + i,
                              skipped + work.end_token, row);
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const float* products = shared.values[first + i];
      writers[i].write(plan.epilogue, plan.pairs, products[pair], products[kBlockPairs + pair]);
    }
  }
}

template <class WideGrid, class Sums, int Tokens>
__device__ void finish_split(const MatmulPlan& plan, const WideGrid& grid, const BlockWork& work,
                             Sums& sums, Products<Tokens>& shared) {
  if constexpr (!WideGrid::kRouted) {
    if (plan.splits > 1 && !plan.splits_apart && !add_splits(plan.splits, grid.workspace, sums)) {
      return;
    }
  }
  write_products(plan, work, sums, shared);
}

/// Calls `call.operator()<Tokens>()` with the least that a block can take which holds `tokens`, or
/// else with the most.
template <class Call>
void with_block_tokens(int tokens, const Call& call) {
  if (tokens <= 16) return call.template operator()<16>();
  if (tokens <= 32) return call.template operator()<32>();
  call.template operator()<64>();
}

/// Calls `call.operator()<Tokens>(blocks, grid)` for each launch of a dense matmul.
template <class Call>
void for_each_wide_launch(const MatmulPlan& plan, const MatmulWorkspace& workspace,
                          const Call& call) {
  const int most = plan.splits > 1 ? kMaxSplitTokens : plan.tokens;
  const bool is_streamed = plan.tokens <= kMostStreamedTokens;
  const int block_tokens = is_streamed ? std::min(plan.tokens, plan.tuning.wide_tokens) : 64;
  with_block_tokens(block_tokens, [&]<int Tokens>() {
    for (int first = 0; first < plan.tokens; first += most) {
      const int token_blocks = ceil_div(std::min(most, plan.tokens - first), Tokens);
      call.template operator()<Tokens>(dim3(token_blocks, plan.row_blocks(), plan.splits),
                                       DenseGrid{first, workspace});
    }
  });
}

}  // namespace cria::cuda
