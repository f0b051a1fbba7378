#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/matmul/epilogue.cuh"
#include "kernels/cuda/warp.cuh"

namespace cria::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kTokensPerThread = 4;

__global__ void __launch_bounds__(kThreads)
    finish_products(const float* products, int tokens, RowPairs pairs, Epilogue epilogue) {
  wait_for_previous_kernel();
  const int row = pairs.low_row(static_cast<int>(blockIdx.y) * kThreads + thread_id());
  if (row >= pairs.rows) return;
  const int high_row = min(row + pairs.distance, pairs.rows - 1);

  PairWriter writers[kTokensPerThread];
  float2 values[kTokensPerThread];
#pragma unroll
  for (int i = 0; i < kTokensPerThread; ++i) {
    const int token = static_cast<int>(blockIdx.x) * kTokensPerThread + i;
    const float* y = products + static_cast<size_t>(min(token, tokens - 1)) * pairs.rows;
    values[i] = {y[row], y[high_row]};
    writers[i] = PairWriter(epilogue, pairs, token, tokens, row);
  }
#pragma unroll
  for (int i = 0; i < kTokensPerThread; ++i) {
    writers[i].write(epilogue, pairs, values[i].x, values[i].y);
  }
}

}  // namespace

void apply_epilogue(const Queue& queue, const float* products, int tokens, int rows,
                    const Epilogue& epilogue) {
  const RowPairs pairs(epilogue, rows);
  const dim3 blocks(ceil_div(tokens, kTokensPerThread), ceil_div(8 * pairs.tiles(), kThreads));
  launch(queue, "finish a matmul", finish_products, {blocks, kThreads}, products, tokens, pairs,
         epilogue);
}

}  // namespace cria::cuda
