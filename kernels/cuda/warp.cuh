#pragma once

// Reductions over warps and blocks, each in one fixed order.

#include <cuda_runtime.h>

namespace cria::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kAllLanes = 0xFFFFFFFF;

__device__ inline int thread_id() { return static_cast<int>(threadIdx.x); }
__device__ inline int lane_id() { return static_cast<int>(threadIdx.x % kWarpSize); }
__device__ inline int warp_id() { return static_cast<int>(threadIdx.x / kWarpSize); }

struct Larger {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a < b ? b : a;
  }
};

struct Sum {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

/// Reduces each aligned run of `Lanes` lanes. Every lane of a run gets its result.
template <int Lanes = kWarpSize, class T, class Combine>
__device__ T warp_reduce(T value, Combine combine) {
#pragma unroll
  for (int distance = Lanes / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

/// Every thread gets the result.
template <int Threads, class T, class Combine>
__device__ T block_reduce(T value, Combine combine) {
  constexpr int kWarps = Threads / kWarpSize;
  __shared__ T per_warp[kWarps];
  value = warp_reduce(value, combine);
  __syncthreads();  // an earlier call's readers are done
  if (lane_id() == 0) per_warp[warp_id()] = value;
  __syncthreads();
  return warp_reduce<kWarps>(per_warp[lane_id() % kWarps], combine);
}

/// True in the one block that arrives last of the `blocks` that share `counter`, which is left at
/// 0 again. That block may then read what the others stored before arriving, with `__ldcg`.
__device__ inline bool arrives_last(unsigned* counter, int blocks) {
  __threadfence();
  __syncthreads();
  const bool last = thread_id() == 0 && atomicInc(counter, blocks - 1) == blocks - 1U;
  if (last) __threadfence();
  return __syncthreads_or(static_cast<int>(last)) != 0;
}

}  // namespace cria::cuda
