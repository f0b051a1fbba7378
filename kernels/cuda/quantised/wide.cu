// The matmul of quantised weights for more tokens than the narrow one takes. Its blocks are those
// of matmul/wide.cu. Here each warp has one tile and all the block's tokens, so that no weight is
// decoded twice.

#include <algorithm>

#include "kernels/cuda/matmul/wide.cuh"
#include "kernels/cuda/quantised/stage.cuh"

namespace cria::cuda {
namespace {

/// A stage is [k-tiles][tokens][pieces] of inputs, then [warps][warp_pieces] of weights.
struct StageShape {
  int k_tiles = 0;
  int warp_pieces = 0;
  int input_pieces = 0;
  int pieces = 0;
};

/// A warp's accumulators: its tile by `Tokens / 8` tiles of 8 tokens.
template <int Tokens>
struct TileSums {
  static constexpr int kCount = Tokens / 8;

  float4 values[kCount] = {};

  __device__ static int row_tile(int /*i*/) { return warp_id(); }
  __device__ static int first_token(int i) { return 8 * i; }
};

/// A piece's place among one k-tile's inputs. Eight lanes read every other piece of two tokens at
/// once, so odd tokens swap neighbouring pieces to avoid bank conflicts.
__device__ int input_index(int token, int piece) {
  return token * kRowPieces + (piece ^ token % 2);
}

/// The block's copying of its tokens. Eight threads take a k-tile of one token. Past the last token
/// or column they write zeros.
template <int Tokens>
class InputFetcher {
 public:
  __device__ InputFetcher(const MatmulPlan& plan, const BlockWork& work) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const int token = work.first_token + line() % Tokens + i * kLines;
      first_pieces_[i] = token < work.end_token
                             ? static_cast<uint32_t>(work.input_row(token)) * row_pieces(plan)
                             : kNoToken;
    }
  }

  __device__ void fetch(const MatmulPlan& plan, const Bits16* x, int k_tile, int count,
                        uint4* stage) const {
    const int own = static_cast<int>(threadIdx.x % kRowPieces);
#pragma unroll 1
    for (int nth = line() / Tokens; nth < count; nth += ceil_div(kLines, Tokens)) {
      const int piece = (k_tile + nth) * kRowPieces + own;
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        const bool valid = first_pieces_[i] != kNoToken && piece < row_pieces(plan);
        copy_async(
            stage + nth * Tokens * kRowPieces + input_index(line() % Tokens + i * kLines, own),
            reinterpret_cast<const uint4*>(x) + (valid ? first_pieces_[i] + piece : 0), valid);
      }
    }
  }

 private:
  static constexpr int kLines = kMatmulThreads / kRowPieces;
  static constexpr int kRows = ceil_div(Tokens, kLines);
  static constexpr uint32_t kNoToken = UINT32_MAX;

  __device__ static int line() { return static_cast<int>(threadIdx.x / kRowPieces); }
  __device__ static int row_pieces(const MatmulPlan& plan) {
    return plan.weights.columns / kPieceElements;
  }

  uint32_t first_pieces_[kRows];
};

/// Walks over the stages of the block's split. No stage spans two parts.
class StageCursor {
 public:
  __device__ StageCursor(const MatmulPlan& plan, const StageShape& shape)
      : most_(shape.k_tiles),
        next_part_(static_cast<int>(blockIdx.z) * (kParts / plan.splits)),
        k_tile_(plan.first_k_tile(next_part_)),
        part_end_(k_tile_),
        end_(plan.first_k_tile(next_part_ + kParts / plan.splits)) {
    find_part(plan);
  }

  [[nodiscard]] __device__ int k_tile() const { return k_tile_; }
  [[nodiscard]] __device__ int count() const { return min(most_, part_end_ - k_tile_); }
  [[nodiscard]] __device__ int left() const { return end_ - k_tile_; }
  [[nodiscard]] __device__ bool ends_part() const { return k_tile_ + most_ >= part_end_; }

  __device__ void advance(const MatmulPlan& plan) {
    k_tile_ += count();
    find_part(plan);
  }

 private:
  __device__ void find_part(const MatmulPlan& plan) {
#pragma unroll 1
    while (k_tile_ == part_end_ && k_tile_ < end_) part_end_ = plan.first_k_tile(++next_part_);
  }

  int most_;
  int next_part_;
  int k_tile_;
  int part_end_;
  int end_;
};

/// It may leave out the tokens from `wanted` on.
template <int Tokens>
__device__ void multiply_stage(const PackedFormat& format, const uint4* inputs,
                               const uint4* weights, const StageCursor& at, int wanted,
                               TileSums<Tokens>& sums) {
  const uint4* own[2] = {inputs + input_index(lane_id() / 4, lane_id() % 4 * 2),
                         inputs + input_index(lane_id() / 4, lane_id() % 4 * 2 + 1)};
  const auto multiply = [&](int nth, const Duos& duos) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
#pragma unroll
      for (int i = 0; i < TileSums<Tokens>::kCount; ++i) {
        // At powers of two only, so that most loads have no branch between them.
        if (i > 0 && (i & (i - 1)) == 0 && 8 * i >= wanted) break;
        const uint4 x = load_whole_piece(own[half] + (nth * Tokens + 8 * i) * kRowPieces);
        multiply_half(sums.values[i], duos, half, x);
      }
    }
  };
  with_layout(format.decoder, [&]<class L>(L) {
    decode_stage<L>(format, weights, at.k_tile(), at.count(), multiply);
  });
}

template <int Tokens, bool Routed>
__device__ TileSums<Tokens> sum_split(const MatmulPlan& plan, const StageShape& shape,
                                      const Bits16* x, const BlockWork& work, uint4* stages) {
  const int tile = static_cast<int>(blockIdx.y) * plan.block_tiles + warp_id();
  const bool has_tile = warp_id() < plan.block_tiles && tile < plan.pairs.tiles();
  const int own_weights = shape.input_pieces + warp_id() * shape.warp_pieces;
  const int depth = plan.stages - 1;
  RecordFetcher weights;
  weights.start(plan, tile);
  weights.skip(work.weight_pieces);
  const InputFetcher<Tokens> inputs(plan, work);
  // In a batch that decodes, most experts have far fewer tokens than a block takes.
  const int wanted = Routed ? work.end_token - work.first_token : Tokens;
  StageCursor at(plan, shape);

  StageCursor ahead = at;
#pragma unroll 1
  for (int stage = 0; has_tile && stage < depth && ahead.left() > 0; ++stage, ahead.advance(plan)) {
    weights.fetch(ahead.k_tile(), ahead.count(), stages + stage * shape.pieces + own_weights);
  }
  wait_for_previous_kernel(at.left() <= plan.tuning.lead_k_tiles);
  ahead = at;
#pragma unroll 1
  for (int stage = 0; stage < depth; ++stage, ahead.advance(plan)) {
    inputs.fetch(plan, x, ahead.k_tile(), ahead.count(), stages + stage * shape.pieces);
    commit_copies();
  }

  TileSums<Tokens> split;
  TileSums<Tokens> part;
  for (int oldest = 0; at.left() > 0; at.advance(plan), oldest = oldest == depth ? 0 : oldest + 1) {
    if (at.left() - at.count() < plan.tuning.lead_k_tiles) admit_next_kernel();
    wait_for_copies<kMaxWideStages - 2>(depth - 1);
    __syncthreads();  // this stage has arrived, and the previous one is free
    if (ahead.left() > 0) {
      uint4* free = stages + (oldest == 0 ? depth : oldest - 1) * shape.pieces;
      if (has_tile) weights.fetch(ahead.k_tile(), ahead.count(), free + own_weights);
      inputs.fetch(plan, x, ahead.k_tile(), ahead.count(), free);
      ahead.advance(plan);
    }
    commit_copies();
    if (!has_tile) continue;
    const uint4* stage = stages + oldest * shape.pieces;
    multiply_stage(plan.weights.packed.part_of(tile).format, stage, stage + own_weights, at, wanted,
                   part);
    if (!at.ends_part()) continue;
#pragma unroll
    for (int i = 0; i < TileSums<Tokens>::kCount; ++i) add_to(split.values[i], part.values[i]);
    part = {};
  }
  return split;
}

/// The sums of 64 tokens and a decoded k-tile take more than half of the registers.
template <int Tokens, class WideGrid>
__global__ void __launch_bounds__(kMatmulThreads, Tokens < 64 ? kResidentWideBlocks : 1)
    multiply_packed_wide(const __grid_constant__ MatmulPlan plan, StageShape shape, const Bits16* x,
                         WideGrid grid) {
  const BlockWork work = grid.work(plan, Tokens);
  if (WideGrid::kRouted && work.first_token == work.end_token) return;
  TileSums<Tokens> sums =
      sum_split<Tokens, WideGrid::kRouted>(plan, shape, x, work, dynamic_shared<uint4>());
  finish_split(plan, grid, work, sums, *dynamic_shared<Products<Tokens>>());
}

/// With more than 16 tokens, four k-tiles of them would leave room for too few stages.
StageShape stage_shape(const MatmulPlan& plan, int tokens) {
  StageShape shape{.k_tiles = std::min(tokens == 16 ? 4 : 2, ceil_div(plan.k_tiles, kParts))};
  for (const PackedPart& part : plan.weights.packed.parts) {
    if (part.data != nullptr) shape.k_tiles = std::min(shape.k_tiles, part.format.stage_k_tiles);
  }
  for (const PackedPart& part : plan.weights.packed.parts) {
    if (part.data == nullptr) continue;
    // A slot may start at any multiple of 32 columns.
    const int slots = 1 + ceil_div(shape.k_tiles * kTileK - 32, part.format.slot_columns);
    shape.warp_pieces = std::max(shape.warp_pieces, shape.k_tiles * part.format.record_pieces +
                                                        slots * part.format.slot_pieces);
  }
  shape.input_pieces = shape.k_tiles * tokens * kRowPieces;
  shape.pieces = shape.input_pieces + plan.block_tiles * shape.warp_pieces;
  return shape;
}

/// Enough to have as many bytes of weights in flight on a multiprocessor as the 16-bit kernel has
/// with one block, if there is room.
int stage_count(const Queue& queue, const MatmulPlan& plan, const StageShape& shape, int tokens,
                int blocks) {
  const bool shares =
      tokens < 64 && blocks > queue.multiprocessors && queue.max_shared_bytes > kHalfSharedBytes;
  const int resident = shares ? 2 : 1;
  const int wanted_pieces = (plan.tuning.wide_stages - 1) * kWideTiles * kTilePieces;
  // A stage's bytes are those of the widest format, so the first part's may be fewer.
  const int stage_pieces =
      plan.block_tiles * shape.k_tiles * plan.weights.packed.parts[0].format.record_pieces;
  const int wanted = 1 + ceil_div(wanted_pieces, resident * stage_pieces);
  return std::max(2, fit_stages(std::min(wanted, kMaxWideStages), sizeof(uint4) * shape.pieces,
                                queue.max_shared_bytes / resident));
}

template <int Tokens, class WideGrid>
void launch_packed_wide(const Queue& queue, MatmulPlan plan, const Bits16* x, dim3 blocks,
                        const WideGrid& grid) {
  const StageShape shape = stage_shape(plan, Tokens);
  plan.stages =
      stage_count(queue, plan, shape, Tokens, static_cast<int>(blocks.x * blocks.y * blocks.z));
  const size_t bytes =
      std::max(sizeof(uint4) * shape.pieces * plan.stages, sizeof(Products<Tokens>));
  launch(queue, "run the wide matmul", multiply_packed_wide<Tokens, WideGrid>,
         {blocks, kMatmulThreads, bytes}, plan, shape, x, grid);
}

}  // namespace

void matmul_packed_wide(const Queue& queue, const MatmulPlan& plan, const Bits16* x,
                        const MatmulWorkspace& workspace) {
  for_each_wide_launch(plan, workspace, [&]<int Tokens>(dim3 blocks, const DenseGrid& grid) {
    launch_packed_wide<Tokens>(queue, plan, x, blocks, grid);
  });
}

void expert_matmul_packed_wide(const Queue& queue, const MatmulPlan& plan,
                               const ExpertInput& input) {
  with_block_tokens(input.routing.tokens, [&]<int Tokens>() {
    launch_packed_wide<Tokens>(queue, plan, input.x, RoutedGrid::blocks(plan, input),
                               RoutedGrid(input));
  });
}

}  // namespace cria::cuda
