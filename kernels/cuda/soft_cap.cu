#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/soft_cap.h"
#include "kernels/cuda/warp.cuh"

namespace cria::cuda {
namespace {

constexpr int kCapThreads = 256;
constexpr int kPerThread = 4;

__global__ void __launch_bounds__(kCapThreads)
    cap_rows(float* values, int width, size_t stride, float cap) {
  wait_for_previous_kernel();
  float* row = values + blockIdx.x * stride;
  const int first = static_cast<int>(blockIdx.y) * kCapThreads * kPerThread + thread_id();
  float held[kPerThread] = {};
#pragma unroll
  for (int nth = 0; nth < kPerThread; ++nth) {
    if (first + nth * kCapThreads < width) held[nth] = row[first + nth * kCapThreads];
  }
#pragma unroll
  for (int nth = 0; nth < kPerThread; ++nth) {
    if (first + nth * kCapThreads < width)
      row[first + nth * kCapThreads] = cap * tanhf(held[nth] / cap);
  }
}

}  // namespace

void soft_cap(const Queue& queue, float* values, int rows, int width, size_t stride, float cap) {
  const dim3 blocks(rows, ceil_div(width, kCapThreads * kPerThread));
  launch(queue, "cap the logits", cap_rows, {blocks, kCapThreads}, values, width, stride, cap);
}

}  // namespace cria::cuda
