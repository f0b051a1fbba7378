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
  const int row = pairs.low_row(static_cast<int>(blockIdx.x) * kThreads + thread_id());
  if (row >= pairs.rows) return;
  const int high_row = min(row + pairs.distance, pairs.rows - 1);

  PairWriter writers[kTokensPerThread];
  float2 values[kTokensPerThread];
#pragma unroll
  for (int i = 0; i < kTokensPerThread; ++i) {
    const int token = static_cast<int>(blockIdx.y) * kTokensPerThread + i;
    const float* y = products + static_cast<size_t>(min(token, tokens - 1)) * pairs.rows;
    values[i] = {y[row], y[high_row]};
    writers[i] = PairWriter(epilogue, pairs, token, tokens, row);
  }
#pragma unroll
  for (int i = 0; i < kTokensPerThread; ++i) {
    writers[i].write(epilogue, pairs, values[i].x, values[i].y);
  }
}

/// A warp for each head of each token. `epilogue` has no bias: that comes before the norm.
__global__ void __launch_bounds__(kThreads)
    finish_heads(const float* products, const float* bias, HeadNorms norms, RowPairs pairs,
                 Epilogue epilogue) {
  const HeadShape& shape = epilogue.cache.shape;
  if (thread_id() < shape.head_dim) {
    prefetch_line(norms.query_gain + thread_id());
    prefetch_line(norms.key_gain + thread_id());
  }
  wait_for_previous_kernel();
  const int token = static_cast<int>(blockIdx.x);
  const int head = static_cast<int>(blockIdx.y) * (kThreads / kWarpSize) + warp_id();
  if (head >= shape.heads + 2 * shape.kv_heads) return;
  const auto element = [&](int dimension) {
    const int row = head * shape.head_dim + dimension;
    return products[static_cast<size_t>(token) * pairs.rows + row] +
           (bias != nullptr ? bias[row] : 0);
  };

  float squares = 0;
  for (int i = lane_id(); i < shape.head_dim; i += kWarpSize) squares += element(i) * element(i);
  const float scale =
      rsqrtf(warp_reduce(squares, Sum()) / static_cast<float>(shape.head_dim) + norms.epsilon);
  const float* gain = head < shape.heads ? norms.query_gain : norms.key_gain;
  const auto normalised = [&](int dimension) {
    return element(dimension) * (head < shape.heads + shape.kv_heads ? scale * gain[dimension] : 1);
  };
  for (int i = lane_id(); i < pairs.distance; i += kWarpSize) {
    const PairWriter writer(epilogue, pairs, token, token + 1, head * shape.head_dim + i);
    writer.write(epilogue, pairs, normalised(i), normalised(i + pairs.distance));
  }
}

}  // namespace

void apply_epilogue(const Queue& queue, const float* products, int tokens, int rows,
                    const Epilogue& epilogue) {
  const RowPairs pairs(epilogue, rows);
  const dim3 blocks(ceil_div(8 * pairs.tiles(), kThreads), ceil_div(tokens, kTokensPerThread));
  launch(queue, "finish a matmul", finish_products, {blocks, kThreads}, products, tokens, pairs,
         epilogue);
}

void apply_head_norms(const Queue& queue, const float* products, int tokens, const HeadNorms& norms,
                      const Epilogue& epilogue) {
  const HeadShape& shape = epilogue.cache.shape;
  const dim3 blocks(tokens, ceil_div(shape.heads + 2 * shape.kv_heads, kThreads / kWarpSize));
  Epilogue unbiased = epilogue;
  unbiased.bias = nullptr;
  launch(queue, "normalise the heads", finish_heads, {blocks, kThreads}, products, epilogue.bias,
         norms, RowPairs(epilogue, shape.qkv_width()), unbiased);
}

}  // namespace cria::cuda
