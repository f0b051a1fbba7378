#pragma once

// Launching a kernel, and the device's side of programmatic dependent launch (sm_90 and newer), by
// which a kernel starts before the previous one in its stream has ended.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <type_traits>

#include "kernels/cuda/queue.h"
#include "kernels/dtype.h"

namespace cria::cuda {

struct Grid {
  dim3 blocks;
  int threads = 0;
  size_t shared_bytes = 0;
};

/// `action` completes "CUDA failed to ..." if this fails.
template <class Kernel>
void allow_shared_memory(const Queue& queue, const char* action, Kernel* kernel, size_t bytes) {
  constexpr size_t kSharedBytesWithoutOptIn = 48 << 10;
  if (bytes > kSharedBytesWithoutOptIn) {
    // The limit is the kernel's, not the launch's, so every caller must ask for the same one.
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               static_cast<int>(queue.max_shared_bytes)),
          action);
  }
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout,
                             queue.tuning.carveout),
        action);
}

/// How many blocks fit on one multiprocessor.
template <class Kernel>
int resident_blocks(const Queue& queue, Kernel* kernel, int threads, size_t shared_bytes) {
  constexpr const char* kAction = "work out a kernel's occupancy";
  if (shared_bytes > queue.max_shared_bytes) return 0;
  allow_shared_memory(queue, kAction, kernel, shared_bytes);
  int blocks = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, shared_bytes),
        kAction);
  return blocks;
}

template <class... Parameters>
void launch(const Queue& queue, const char* action, void (*kernel)(Parameters...), const Grid& grid,
            const std::type_identity_t<Parameters>&... arguments) {
  allow_shared_memory(queue, action, kernel, grid.shared_bytes);
  cudaLaunchAttribute chain{};
  chain.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  chain.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{grid.blocks,
                                  dim3(grid.threads),
                                  grid.shared_bytes,
                                  queue.stream,
                                  &chain,
                                  queue.chained && queue.tuning.dependent_launch != 0 ? 1U : 0U};
  check(cudaLaunchKernelEx(&config, kernel, arguments...), action);
}

/// Calls `call` with a value of the device type for a 16-bit `dtype`.
template <class Call>
void with_type(Dtype dtype, const Call& call) {
  if (dtype == Dtype::f16) {
    call(__half{});
  } else {
    call(__nv_bfloat16{});
  }
}

/// Lets the next kernel start, once every block has called this or ended.
__device__ inline void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

/// A thread calls this before it writes to global memory or reads what another kernel wrote. Some
/// block of every kernel must, so that a kernel's end implies the end of all before it.
__device__ inline void wait_for_previous_kernel(bool admits_next = true) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  if (admits_next) admit_next_kernel();
}

/// The block's dynamic shared memory. A kernel that opts in to more than 48 KiB has no other.
template <class T>
__device__ T* dynamic_shared() {
  extern __shared__ __align__(128) uint4 shared_memory[];
  return reinterpret_cast<T*>(shared_memory);
}

}  // namespace cria::cuda
