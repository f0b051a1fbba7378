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
__device__ void write_products(const MatmulPlan& plan, int first_token, const Sums& sums,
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
      writers[i] = PairWriter(plan.epilogue, plan.pairs, skipped + first_token + first + i,
                              skipped + plan.tokens, row);
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const float* products = shared.values[first + i];
      writers[i].write(plan.epilogue, plan.pairs, products[pair], products[kBlockPairs + pair]);
    }
  }
}

template <class Sums, int Tokens>
__device__ void finish_split(const MatmulPlan& plan, int first_token,
                             const MatmulWorkspace& workspace, Sums& sums,
                             Products<Tokens>& shared) {
  if (plan.splits > 1 && !plan.splits_apart && !add_splits(plan.splits, workspace, sums)) return;
  write_products(plan, first_token, sums, shared);
}

/// Calls `call.operator()<Tokens>()` with the tokens that a block is to take.
template <class Call>
void with_block_tokens(const MatmulPlan& plan, const Call& call) {
  if (plan.tokens <= 16) return call.template operator()<16>();
  if (plan.tokens <= 32 || (plan.tuning.wide_tokens == 32 && plan.tokens <= kMostStreamedTokens))
    return call.template operator()<32>();
  call.template operator()<64>();
}

/// Calls `call(blocks, first_token)` for each launch. The grid is [token blocks][row
/// blocks][splits], so blocks that read the same weights run together.
template <int Tokens, class Call>
void for_each_wide_launch(const MatmulPlan& plan, const Call& call) {
  const int most = plan.splits > 1 ? kMaxSplitTokens : plan.tokens;
  for (int first = 0; first < plan.tokens; first += most) {
    const int token_blocks = ceil_div(std::min(most, plan.tokens - first), Tokens);
    call(dim3(token_blocks, plan.row_blocks(), plan.splits), first);
  }
}

}  // namespace cria::cuda
