#pragma once

// What the narrow and the wide matmul share, which is everything that decides a result's bits.
//
// The weights are the 16-row operand of mma.m16n8k16 and the tokens its 8-column one, so that a
// lone token wastes only 7 columns. A tile is 16 rows of weights. Their columns, k, are cut into:
//   piece   8 columns, which are 16 bytes
//   side    32 columns: the left or right half of a k-tile
//   k-tile  64 columns, which are fetched at once
//   part    an eighth of the k-tiles, summed from zero
//   split   1, 2, 4 or 8 consecutive parts, as the matrix's shape decides
// Parts are added in order within each split, and then the splits in order. The narrow kernel gives
// each part to a warp; the wide one gives each split to a block.

#include <algorithm>

#include "kernels/cuda/matmul/epilogue.cuh"
#include "kernels/cuda/matmul/matmul.h"
#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/warp.cuh"

namespace cria::cuda {

inline constexpr int kMatmulThreads = 256;
inline constexpr int kMatmulWarps = kMatmulThreads / kWarpSize;
inline constexpr int kParts = 8;
inline constexpr int kRowPieces = kTileK / kPieceElements;  ///< In one row of a k-tile.
inline constexpr int kTilePieces = 16 * kRowPieces;
inline constexpr int kWideTiles = kMatmulWarps;  ///< The most that a wide kernel's block takes.

/// A matrix is split along k until the wide kernel has this many blocks. It is a constant, and not
/// the number of multiprocessors, so that the order of summation is the same on every card.
inline constexpr int kEnoughBlocks = 128;
/// The most tokens in one launch of a split matrix, which bounds the workspace.
inline constexpr int kMaxSplitTokens = 256;

/// Half of an sm_90 multiprocessor's shared memory, so that the next kernel can start beside one.
inline constexpr size_t kHalfSharedBytes = 113 << 10;

struct MatmulPlan {
  Matrix weights;
  RowPairs pairs;
  int tokens;
  int k_tiles;
  int splits = 1;
  int block_tiles = kWideTiles;  ///< For the wide kernel.
  /// The wide kernel leaves the splits unadded: split s writes as tokens s * `tokens` and on.
  bool splits_apart = false;
  int stages = 0;  ///< Set by the launcher.
  Epilogue epilogue;
  Tuning tuning;

  MatmulPlan(const Matrix& matrix, int token_count, const Epilogue& its_epilogue,
             const Tuning& settings)
      : weights(matrix),
        pairs(matrix.quantised() ? RowPairs(matrix.rows, matrix.packed.pair_distance)
                                 : RowPairs(its_epilogue, matrix.rows)),
        tokens(token_count),
        k_tiles(ceil_div(matrix.columns, kTileK)),
        epilogue(its_epilogue),
        tuning(settings) {
    while (splits < kParts && row_blocks() * splits < kEnoughBlocks) splits *= 2;
    even_out_blocks(tokens, splits);
  }

  /// Fewer tiles to a block, if that makes the blocks a whole number of waves. The grid has
  /// `copies` of each block of rows.
  void even_out_blocks(int step_tokens, int copies) {
    block_tiles = kWideTiles;
    if (tuning.even_blocks == 0 || step_tokens > kMostStreamedTokens) return;
    block_tiles = ceil_div(pairs.tiles(), round_up(row_blocks() * copies, kEnoughBlocks) / copies);
  }

  [[nodiscard]] __host__ __device__ int row_blocks() const {
    return ceil_div(pairs.tiles(), block_tiles);
  }
  [[nodiscard]] __device__ int first_k_tile(int part) const {
    return static_cast<int>(static_cast<unsigned>(part * k_tiles) / kParts);
  }
};

/// A piece's place in shared memory. A row's 8 pieces span all banks, and 8 lanes read the same
/// side of two rows at once, so odd rows swap their sides to avoid bank conflicts.
__device__ inline int piece_index(int row, int piece) {
  return row * kRowPieces + (piece ^ (row % 2 * 4));
}

/// A thread's share of copying a k-tile to shared memory: one piece of each of `Rows` rows, which
/// land `Spacing` rows apart. Eight lanes take a row, which is a whole 128-byte line.
template <int Rows, int Spacing>
struct RowFetcher {
  uint32_t first_pieces[Rows];

  /// A row past the end repeats the last, and its products are dropped.
  __device__ void set_row(int index, int row, int row_count, int columns) {
    first_pieces[index] =
        static_cast<uint32_t>(min(row, row_count - 1)) * (columns / kPieceElements);
  }

  /// The first row lands in row `shared_row` of `to`. Past the last column it writes zeros.
  __device__ void fetch(const Bits16* matrix, int columns, int k_tile, int shared_row,
                        uint4* to) const {
    const int piece = k_tile * kRowPieces + lane_id() % kRowPieces;
    const bool valid = piece < columns / kPieceElements;
    const uint4* from = reinterpret_cast<const uint4*>(matrix) + (valid ? piece : 0);
    to += piece_index(shared_row, lane_id() % kRowPieces);
#pragma unroll
    for (int i = 0; i < Rows; ++i)
      copy_async(to + i * Spacing * kRowPieces, from + first_pieces[i], valid);
  }
};

/// A warp's copying of one tile: the low rows of its 8 `RowPairs`, then their high rows.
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

  /// Moves to the same tile of a later expert.
  __device__ void skip(int pieces) {
#pragma unroll
    for (uint32_t& first : rows_.first_pieces) first += pieces;
  }

  __device__ void fetch(const Matrix& weights, int k_tile, uint4* to) const {
    rows_.fetch(weights.data, weights.columns, k_tile, lane_id() / kRowPieces, to);
  }

 private:
  RowFetcher<4, 4> rows_;
};

/// A warp asks the L2 cache for k-tiles `begin` to `end` of a tile.
__device__ inline void prefetch_tile(const MatmulPlan& plan, int tile, int begin, int end) {
  const Matrix& weights = plan.weights;
  const int row =
      plan.pairs.low_row(8 * tile) + lane_id() % 8 + lane_id() / 8 * plan.pairs.distance;
  const int columns = min(end * kTileK, weights.columns) - begin * kTileK;
  if (lane_id() >= 16 || row >= weights.rows || columns <= 0) return;
  prefetch(weights.data + static_cast<size_t>(row) * weights.columns + begin * kTileK,
           columns * static_cast<int>(sizeof(Bits16)));
}

/// The lane's piece of one side of 8 rows: piece lane % 4 of row lane / 4.
__device__ inline const uint4& own_piece(const uint4* rows, int side) {
  return rows[piece_index(lane_id() / 4, 4 * side + lane_id() % 4)];
}

/// One side of a k-tile of weights, in registers. A lane holds 8 neighbouring columns, not the
/// 2 + 2 that the instruction expects; both operands are permuted alike, so the sum is the same and
/// loads are 16 bytes.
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

/// Adds a narrow kernel's parts split by split, as the wide one does, for the same bits.
template <class Sums>
__device__ Sums add_parts(const Sums (&part_sums)[kParts][kWarpSize], int splits) {
  const int split_parts = kParts / splits;
  Sums total = {};
  Sums split = {};
#pragma unroll
  for (int part = 0; part < kParts; ++part) {
    add_to(split, part_sums[part][lane_id()]);
    if (((part + 1) & (split_parts - 1)) != 0) continue;
    add_to(total, split);
    split = {};
  }
  return total;
}

inline int fit_stages(int wanted, size_t stage_bytes, size_t room) {
  return std::min(wanted, static_cast<int>(room / stage_bytes));
}

/// Up to 8 tokens.
void matmul_narrow(const Queue& queue, MatmulPlan plan, const Bits16* x);
/// Up to 4 tokens, with an RMS norm that has no pending sums fused in. Returns false, having done
/// nothing, if shared memory has no room for them.
bool try_norm_matmul_narrow(const Queue& queue, MatmulPlan plan, const NormInput& input);
void matmul_wide(const Queue& queue, const MatmulPlan& plan, const Bits16* x,
                 const MatmulWorkspace& workspace);
void expert_matmul_wide(const Queue& queue, const MatmulPlan& plan, const ExpertInput& input);

// The same kernels for quantised weights, in ../quantised/.

/// 0 if the narrow kernel cannot take these tokens.
int packed_narrow_stages(const Queue& queue, const MatmulPlan& plan);
/// If `x` is null, it fuses in `norm`, which is an RMS norm with no pending sums.
void matmul_packed_narrow(const Queue& queue, MatmulPlan plan, const Bits16* x,
                          const NormInput& norm);
void matmul_packed_wide(const Queue& queue, const MatmulPlan& plan, const Bits16* x,
                        const MatmulWorkspace& workspace);
void expert_matmul_packed_wide(const Queue& queue, const MatmulPlan& plan,
                               const ExpertInput& input);

}  // namespace cria::cuda
