#pragma once

// What the narrow and the wide matmul share, which is everything that decides a result's bits.
//
// The weights take the 16-row side of the tensor core, so that one token wastes only 7 columns. The
// k dimension is cut into 8 parts, each summed from zero in steps of 64. Parts are added in order
// within groups, and then the groups in order. The narrow kernel gives each part to a warp; the
// wide one gives each group to a block.

#include <algorithm>

#include "kernels/cuda/matmul/epilogue.cuh"
#include "kernels/cuda/matmul/matmul.h"
#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/warp.cuh"

namespace cria::cuda {

inline constexpr int kMatmulThreads = 256;
inline constexpr int kMatmulWarps = kMatmulThreads / kWarpSize;
inline constexpr int kParts = 8;
inline constexpr int kStepColumns = 64;
inline constexpr int kRowPieces = kStepColumns / kPieceElements;
inline constexpr int kTilePieces = 16 * kRowPieces;
inline constexpr int kWideTiles = kMatmulWarps;

/// Up to here, the time goes to reading the weights.
inline constexpr int kMostStreamedTokens = 64;
/// A matrix is split along k until the wide kernel has this many blocks. It is a constant, and not
/// the number of multiprocessors, so that the order of summation is the same on every card.
inline constexpr int kEnoughBlocks = 128;
/// The most tokens in one launch of a split matrix, which bounds the workspace.
inline constexpr int kMaxSplitTokens = 256;

struct MatmulPlan {
  Matrix weights;
  RowPairs pairs;
  int tokens;
  int groups = 1;
  int block_tiles = kWideTiles;  ///< For the wide kernel.
  /// The wide kernel leaves the groups unadded: group g writes tokens from g * `tokens` on.
  bool groups_apart = false;
  int stages = 0;  ///< Set by the launcher.
  Epilogue epilogue;
  Tuning tuning;

  MatmulPlan(const Matrix& matrix, int token_count, const Epilogue& ending, const Tuning& settings)
      : weights(matrix),
        pairs(ending, matrix.rows),
        tokens(token_count),
        epilogue(ending),
        tuning(settings) {
    while (groups < kParts && row_blocks() * groups < kEnoughBlocks) groups *= 2;
    // Smaller blocks, if that brings their number to a whole number of waves.
    if (tuning.even_blocks != 0 && tokens <= kMostStreamedTokens) {
      block_tiles =
          ceil_div(pairs.tiles(), round_up(row_blocks() * groups, kEnoughBlocks) / groups);
    }
  }

  [[nodiscard]] __host__ __device__ int row_blocks() const {
    return ceil_div(pairs.tiles(), block_tiles);
  }
  [[nodiscard]] __device__ int first_step(int part) const {
    return part * ceil_div(weights.columns, kStepColumns) / kParts;
  }
};

/// A row's 8 pieces fill all banks, and 8 lanes read half each of two rows, so odd rows swap
/// halves.
__device__ inline int piece_index(int row, int piece) {
  return row * kRowPieces + (piece ^ (row % 2 * 4));
}

/// A thread's share of copying rows to shared memory a step at a time: one piece of each of `Rows`
/// rows, `Spacing` slots apart. Eight lanes take a whole 128-byte line.
template <int Rows, int Spacing>
struct RowFetcher {
  uint32_t first_pieces[Rows];

  /// A row past the end repeats the last, and its products are dropped.
  __device__ void set_row(int index, int row, int row_count, int columns) {
    first_pieces[index] =
        static_cast<uint32_t>(min(row, row_count - 1)) * (columns / kPieceElements);
  }

  /// Past the last column it writes zeros.
  __device__ void fetch(const Bits16* matrix, int columns, int step, int first_slot,
                        uint4* to) const {
    const int piece = step * kRowPieces + lane_id() % kRowPieces;
    const bool valid = piece < columns / kPieceElements;
    const uint4* from = reinterpret_cast<const uint4*>(matrix) + (valid ? piece : 0);
    to += piece_index(first_slot, lane_id() % kRowPieces);
#pragma unroll
    for (int i = 0; i < Rows; ++i)
      copy_async(to + i * Spacing * kRowPieces, from + first_pieces[i], valid);
  }
};

/// A warp's copying of one tile: 8 low rows, then their partners.
class TileFetcher {
 public:
  __device__ void start(const MatmulPlan& plan, int tile) {
    const int row = plan.pairs.low_row(8 * tile) + lane_id() / kRowPieces;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      rows_.set_row(i, row + i % 2 * 4 + i / 2 * plan.pairs.distance, plan.weights.rows,
                    plan.weights.columns);
    }
  }

  __device__ void fetch(const Matrix& weights, int step, uint4* to) const {
    rows_.fetch(weights.data, weights.columns, step, lane_id() / kRowPieces, to);
  }

 private:
  RowFetcher<4, 4> rows_;
};

/// A warp asks the L2 cache for steps `begin` to `end` of a tile.
__device__ inline void prefetch_tile(const MatmulPlan& plan, int tile, int begin, int end) {
  const Matrix& weights = plan.weights;
  const int row =
      plan.pairs.low_row(8 * tile) + lane_id() % 8 + lane_id() / 8 * plan.pairs.distance;
  const int columns = min(end * kStepColumns, weights.columns) - begin * kStepColumns;
  if (lane_id() >= 16 || row >= weights.rows || columns <= 0) return;
  prefetch(weights.data + static_cast<size_t>(row) * weights.columns + begin * kStepColumns,
           columns * static_cast<int>(sizeof(Bits16)));
}

/// The lane's piece of the left or right side of 8 rows: piece lane % 4 of row lane / 4.
__device__ inline const uint4& own_piece(const uint4* rows, int side) {
  return rows[piece_index(lane_id() / 4, 4 * side + lane_id() % 4)];
}

/// The left or right side of a step of a tile. A lane holds 8 neighbouring columns, not the 2 + 2
/// that the instruction expects; both operands are permuted alike, so the sum is the same and loads
/// are 16 bytes.
struct WeightFragment {
  uint4 first, second;

  __device__ WeightFragment(const uint4* tile, int side) {
    const uint4 low = own_piece(tile, side);
    const uint4 high = own_piece(tile + 8 * kRowPieces, side);
    first = {low.x, high.x, low.y, high.y};
    second = {low.z, high.z, low.w, high.w};
  }

  /// `x` is the lane's own piece of 8 tokens.
  template <class T>
  __device__ void multiply(float4& sums, const uint4& x) const {
    mma<T>(sums, first, x.x, x.y);
    mma<T>(sums, second, x.z, x.w);
  }
};

inline int fit_stages(int wanted, size_t stage_bytes, size_t room) {
  return std::min(wanted, static_cast<int>(room / stage_bytes));
}

/// Up to 8 tokens.
void matmul_narrow(const Queue& queue, MatmulPlan plan, const Bits16* x);
/// Returns false, having done nothing, for a LayerNorm, pending sums or too many tokens.
bool try_norm_matmul_narrow(const Queue& queue, MatmulPlan plan, const NormInput& input);
void matmul_wide(const Queue& queue, const MatmulPlan& plan, const Bits16* x,
                 const MatmulWorkspace& workspace);

}  // namespace cria::cuda
