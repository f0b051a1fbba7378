#include <algorithm>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/matmul/epilogue.cuh"
#include "kernels/cuda/quantised/decode.cuh"
#include "kernels/cuda/quantised/expand.h"
#include "kernels/cuda/quantised/gather.cuh"
#include "kernels/cuda/warp.cuh"

namespace cria::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarpSize;

/// A lane's 16 columns of a row are one 32-byte sector, and a store moves half of that. So two
/// neighbouring lanes trade halves, and each store then fills whole sectors.
__device__ void store_row(const Duos& duos, int row, bool wanted, uint4* own) {
  const bool odd = lane_id() % 2 != 0;
  uint32_t first[4];
  uint32_t second[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const uint32_t low = duos.values[2 * i + row];
    const uint32_t high = duos.values[8 + 2 * i + row];
    const uint32_t traded = __shfl_xor_sync(kAllLanes, odd ? low : high, 1);
    first[i] = odd ? traded : low;
    second[i] = odd ? high : traded;
  }
  if (!wanted) return;
  uint4* to = odd ? own - 1 : own;
  to[0] = {first[0], first[1], first[2], first[3]};
  to[2] = {second[0], second[1], second[2], second[3]};
}

/// A warp for each k-tile of each tile. `pairs` are those of `out`.
__global__ void __launch_bounds__(kThreads)
    expand_tiles(const __grid_constant__ Matrix weights, int first_tile, RowPairs pairs,
                 Bits16* out) {
  wait_for_previous_kernel();
  const int k_tiles = ceil_div(weights.columns, kTileK);
  const int k_tile = static_cast<int>(blockIdx.x) * kWarps + warp_id();
  const auto tile = static_cast<int>(blockIdx.y);
  if (k_tile >= k_tiles) return;
  const Duos duos = decode_k_tile(weights.packed, k_tiles, first_tile + tile, k_tile, lane_id());
  const int column = k_tile * kTileK + lane_id() % 4 * kLaneColumns;
#pragma unroll
  for (int high = 0; high < 2; ++high) {
    const int row = pairs.low_row(kTilePairs * tile) + lane_id() / 4 + high * pairs.distance;
    store_row(duos, high, row < pairs.rows && column < weights.columns,
              reinterpret_cast<uint4*>(out + static_cast<size_t>(row) * weights.columns + column));
  }
}

/// A thread for each two columns.
__global__ void __launch_bounds__(kThreads)
    gather_token(const Bits16* x, const int32_t* order, int inputs, int columns, Bits16* out) {
  const int duo = static_cast<int>(blockIdx.y) * kThreads + thread_id();
  const int2 from = reinterpret_cast<const int2*>(order)[min(duo, columns / 2 - 1)];
  wait_for_previous_kernel();
  if (duo >= columns / 2) return;
  reinterpret_cast<ushort2*>(out + size_t{blockIdx.x} * columns)[duo] =
      gather_duo(x + size_t{blockIdx.x} * inputs, from);
}

}  // namespace

void expand(const Queue& queue, const Matrix& weights, int first, int count, Bits16* out) {
  const int first_tile = first / (2 * kTilePairs);
  const int tiles = ceil_div(count, 2 * kTilePairs);
  const RowPairs pairs(count, std::min(weights.packed.pair_distance, kTilePairs * tiles));
  const dim3 blocks(ceil_div(weights.columns, kWarps * kTileK), tiles);
  launch(queue, "expand quantised weights", expand_tiles, {blocks, kThreads}, weights, first_tile,
         pairs, out);
}

void gather_columns(const Queue& queue, const Bits16* x, const int32_t* order, int tokens,
                    int inputs, int columns, Bits16* out) {
  launch(queue, "gather columns", gather_token,
         {dim3(tokens, ceil_div(columns / 2, kThreads)), kThreads}, x, order, inputs, columns, out);
}

}  // namespace cria::cuda
