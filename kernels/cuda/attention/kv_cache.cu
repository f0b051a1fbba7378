#include "kernels/cuda/attention/kv_cache.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/warp.cuh"

namespace cria::cuda {
namespace {

constexpr int kThreads = 256;

/// One block for each copy and each layer's keys or values.
__global__ void __launch_bounds__(kThreads) copy_page(KvCache cache, const PageCopy* copies) {
  wait_for_previous_kernel();
  const PageCopy copy = copies[blockIdx.x];
  const size_t pieces = cache.shape.page_size() / kPieceElements;
  auto* pages = reinterpret_cast<uint4*>(cache.data + blockIdx.y * cache.half_size());
  for (size_t i = thread_id(); i < pieces; i += kThreads) {
    pages[copy.to * pieces + i] = pages[copy.from * pieces + i];
  }
  if (blockIdx.y == 0 && thread_id() < kPageTokens) {
    cache.history[copy.to * kPageTokens + thread_id()] =
        cache.history[copy.from * kPageTokens + thread_id()];
  }
}

}  // namespace

void copy_pages(const Queue& queue, const KvCache& cache, const PageCopy* copies, int count) {
  launch(queue, "copy cache pages", copy_page, {dim3(count, 2 * cache.layers), kThreads}, cache,
         copies);
}

}  // namespace cria::cuda
