// The matmul for more than 8 tokens. A block multiplies up to 128 rows by 16, 32 or 64 tokens over
// one split of the columns (split-k), so reading the tokens costs the L2 cache at most half of what
// the weights do. It fetches a k-tile (64 columns) at a time, into a ring buffer of stages in
// shared memory. Its warps are arranged 4 along the rows by 2 along the tokens.

#include "kernels/cuda/matmul/wide.cuh"

namespace cria::cuda {
namespace {

template <int Tokens>
struct Stage {
  uint4 weights[kWideTiles][kTilePieces];
  uint4 inputs[Tokens * kRowPieces];
};

/// A warp's accumulators: 2 tiles of 16 rows by `Tokens / 16` tiles of 8 tokens.
template <int Tokens>
struct WarpSums {
  static constexpr int kTokenTiles = Tokens / 16;
  static constexpr int kCount = 2 * kTokenTiles;
  static constexpr int kSidesAtOnce = Tokens < 64 ? 2 : 1;  // more fragments would spill

  float4 values[kCount] = {};

  __device__ static int row_tile(int i) { return warp_id() / 2 * 2 + i / kTokenTiles; }
  __device__ static int first_token(int i) {
    return 8 * (warp_id() % 2 * kTokenTiles + i % kTokenTiles);
  }

  __device__ void add(const WarpSums& terms) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) add_to(values[i], terms.values[i]);
  }

  template <class T>
  __device__ void multiply(const Stage<Tokens>& stage) {
    const uint4* weights = stage.weights[row_tile(0)];
    const uint4* inputs = stage.inputs + first_token(0) * kRowPieces;

#pragma unroll kSidesAtOnce
    for (int side = 0; side < 2; ++side) {
      const WeightFragment upper(weights, side);
      const WeightFragment lower(weights + kTilePieces, side);
#pragma unroll
      for (int i = 0; i < kTokenTiles; ++i) {
        const uint4 x = own_piece(inputs + 8 * i * kRowPieces, side);
        upper.multiply<T>(values[i], x);
        lower.multiply<T>(values[kTokenTiles + i], x);
      }
    }
  }
};

/// The block's copying of its tokens.
template <int Tokens>
class InputFetcher {
 public:
  __device__ InputFetcher(const MatmulPlan& plan, const BlockWork& work) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const int token = min(work.first_token + shared_row() + i * kSpacing, work.end_token - 1);
      rows_.set_row(i, work.input_row(token), plan.tokens, plan.weights.columns);
    }
  }

  __device__ void fetch(const Bits16* x, int columns, int k_tile, Stage<Tokens>& stage) const {
    if (shared_row() < Tokens) rows_.fetch(x, columns, k_tile, shared_row(), stage.inputs);
  }

 private:
  static constexpr int kSpacing = kMatmulThreads / kRowPieces;
  static constexpr int kRows = ceil_div(Tokens, kSpacing);
  __device__ static int shared_row() { return thread_id() / kRowPieces; }

  RowFetcher<kRows, kSpacing> rows_;
};

template <class T, int Tokens, bool Routed>
__device__ WarpSums<Tokens> sum_split(const MatmulPlan& plan, const Bits16* x,
                                      const BlockWork& work, Stage<Tokens>* stages) {
  const int split_parts = kParts / plan.splits;
  const int first_part = static_cast<int>(blockIdx.z) * split_parts;
  const int begin = plan.first_k_tile(first_part);
  const int end = plan.first_k_tile(first_part + split_parts);
  const int depth = plan.stages - 1;
  TileFetcher weights;
  const int tile = static_cast<int>(blockIdx.y) * plan.block_tiles + warp_id();
  const bool has_tile = warp_id() < plan.block_tiles;
  weights.start(plan, tile);
  weights.skip(work.weight_pieces);
  const InputFetcher<Tokens> inputs(plan, work);

  for (int k_tile = begin; has_tile && k_tile < min(begin + depth, end); ++k_tile) {
    weights.fetch(plan.weights, k_tile, stages[k_tile - begin].weights[warp_id()]);
  }
  if (has_tile && !Routed)
    prefetch_tile(plan, tile, begin + depth,
                  min(begin + depth + plan.tuning.prefetch_k_tiles, end));
  wait_for_previous_kernel(end - begin <= plan.tuning.lead_k_tiles);
  for (int k_tile = begin; k_tile < begin + depth; ++k_tile) {
    if (k_tile < end) inputs.fetch(x, plan.weights.columns, k_tile, stages[k_tile - begin]);
    commit_copies();
  }

  int oldest = 0;
  WarpSums<Tokens> split;
  for (int part = first_part; part < first_part + split_parts; ++part) {
    WarpSums<Tokens> sums;
    const int part_end = plan.first_k_tile(part + 1);
    for (int k_tile = plan.first_k_tile(part); k_tile < part_end; ++k_tile) {
      if (end - k_tile == plan.tuning.lead_k_tiles) admit_next_kernel();
      wait_for_copies<kMaxWideStages - 2>(depth - 1);
      __syncthreads();  // this k-tile has arrived, and the previous one's stage is free
      if (k_tile + depth < end) {
        Stage<Tokens>& free = stages[oldest == 0 ? depth : oldest - 1];
        if (has_tile) weights.fetch(plan.weights, k_tile + depth, free.weights[warp_id()]);
        inputs.fetch(x, plan.weights.columns, k_tile + depth, free);
      }
      commit_copies();
      if (sums.row_tile(0) < plan.block_tiles) sums.template multiply<T>(stages[oldest]);
      oldest = oldest == depth ? 0 : oldest + 1;
    }
    split.add(sums);
  }
  return split;
}

template <class T, int Tokens, class WideGrid>
__global__ void __launch_bounds__(kMatmulThreads, kResidentWideBlocks)
    multiply_wide(const __grid_constant__ MatmulPlan plan, const Bits16* x, WideGrid grid) {
  const BlockWork work = grid.work(plan, Tokens);
  if (WideGrid::kRouted && work.first_token == work.end_token) return;
  WarpSums<Tokens> sums =
      sum_split<T, Tokens, WideGrid::kRouted>(plan, x, work, dynamic_shared<Stage<Tokens>>());
  finish_split(plan, grid, work, sums, *dynamic_shared<Products<Tokens>>());
}

template <int Tokens, class WideGrid>
void launch_wide(const Queue& queue, MatmulPlan plan, int stages, const Bits16* x, dim3 blocks,
                 const WideGrid& grid) {
  plan.stages = fit_stages(stages, sizeof(Stage<Tokens>), queue.max_shared_bytes);
  with_type(plan.weights.dtype, [&]<class T>(T) {
    launch(queue, "run the wide matmul", multiply_wide<T, Tokens, WideGrid>,
           {blocks, kMatmulThreads, sizeof(Stage<Tokens>) * plan.stages}, plan, x, grid);
  });
}

}  // namespace

void matmul_wide(const Queue& queue, const MatmulPlan& plan, const Bits16* x,
                 const MatmulWorkspace& workspace) {
  for_each_wide_launch(plan, workspace, [&]<int Tokens>(dim3 blocks, const DenseGrid& grid) {
    launch_wide<Tokens>(queue, plan, plan.tuning.wide_stages, x, blocks, grid);
  });
}

void expert_matmul_wide(const Queue& queue, const MatmulPlan& plan, const ExpertInput& input) {
  // A block with fewer tiles needs more stages to have as many bytes in flight.
  const int ahead = ceil_div((plan.tuning.wide_stages - 1) * kWideTiles, plan.block_tiles);
  with_block_tokens(input.routing.tokens, [&]<int Tokens>() {
    launch_wide<Tokens>(queue, plan, std::min(1 + ahead, kMaxWideStages), input.x,
                        RoutedGrid::blocks(plan, input), RoutedGrid(input));
  });
}

}  // namespace cria::cuda
