#pragma once

#include "kernels/cuda/norm.h"
#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/warp.cuh"

namespace cria::cuda {

inline constexpr int kNormThreads = 256;
inline constexpr int kNormWarps = kNormThreads / kWarpSize;

/// One block normalises `count` rows from `first` on, into `out`, [count][out_stride]. The norm
/// kernel and the matmul that has it built in both call this, so they give the same bits.
/// `warp_sums` is shared memory for [MaxRows][kNormWarps].
template <class T, int MaxRows>
__device__ void normalise_rows(const NormInput& input, int first, int count, int width, Bits16* out,
                               int out_stride, float* warp_sums) {
  // Rows past `count` repeat the last one, which keeps the loads free of branches.
  const float4* rows[MaxRows];
#pragma unroll
  for (int row = 0; row < MaxRows; ++row) {
    rows[row] = input.row(first + min(row, count - 1), width);
  }

  float squares[MaxRows] = {};
#pragma unroll 4
  for (int i = thread_id(); i < width / 4; i += kNormThreads) {
#pragma unroll
    for (int row = 0; row < MaxRows; ++row) {
      const float4 x = rows[row][i];
      squares[row] = fmaf(x.w, x.w, fmaf(x.z, x.z, fmaf(x.y, x.y, fmaf(x.x, x.x, squares[row]))));
    }
  }
#pragma unroll
  for (int row = 0; row < MaxRows; ++row) {
    const float sum = warp_reduce(squares[row], Sum());
    if (lane_id() == 0) warp_sums[row * kNormWarps + warp_id()] = sum;
  }
  __syncthreads();

  float scales[MaxRows];
#pragma unroll
  for (int row = 0; row < MaxRows; ++row) {
    const float sum =
        warp_reduce<kNormWarps>(warp_sums[row * kNormWarps + lane_id() % kNormWarps], Sum());
    scales[row] = rsqrtf(fmaf(sum, __fdividef(1, static_cast<float>(width)), input.epsilon));
  }
#pragma unroll 4
  for (int i = thread_id(); i < width / 4; i += kNormThreads) {
    const float4 gain = __ldg(reinterpret_cast<const float4*>(input.gain) + i);
#pragma unroll
    for (int row = 0; row < MaxRows; ++row) {
      if (row >= count) continue;
      const float4 x = rows[row][i];
      const float scale = scales[row];
      reinterpret_cast<uint2*>(out + row * out_stride)[i] = {
          pack<T>(x.x * scale * gain.x, x.y * scale * gain.y),
          pack<T>(x.z * scale * gain.z, x.w * scale * gain.w)};
    }
  }
}

}  // namespace cria::cuda
