#include "kernels/cuda/attention/copy_pages.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/warp.cuh"

namespace cria::cuda {
namespace {

constexpr int kPageThreads = 256;

/// One block for each slab of each copy.
__global__ void __launch_bounds__(kPageThreads) copy_page(KvCache cache, const PageCopy* copies) {
  wait_for_previous_kernel();
  const PageCopy copy = copies[blockIdx.x];
  const auto slab = static_cast<int>(blockIdx.y);
  const auto* from = reinterpret_cast<const uint4*>(cache.slab(slab, copy.from));
  auto* to = reinterpret_cast<uint4*>(cache.slab(slab, copy.to));
  for (size_t i = thread_id(); i < cache.slab_bytes / sizeof(uint4); i += kPageThreads)
    to[i] = from[i];
  if (slab == 0 && thread_id() < kPageTokens) {
    cache.history[copy.to * kPageTokens + thread_id()] =
        cache.history[copy.from * kPageTokens + thread_id()];
  }
}

}  // namespace

void copy_pages(const Queue& queue, const KvCache& cache, const PageCopy* copies, int count) {
  launch(queue, "copy cache pages", copy_page, {dim3(count, cache.slabs), kPageThreads}, cache,
         copies);
}

}  // namespace cria::cuda
