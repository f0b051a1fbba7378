#pragma once

// A block's RMS norm of whole rows. Thread t takes quads (runs of 4 columns) t, t + 256, and so on.
// The norm kernel and the narrow matmul's fused norm both use this, so they give the same bits.

#include "kernels/cuda/norm.h"
#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/warp.cuh"

namespace cria::cuda {

inline constexpr int kNormThreads = 256;
inline constexpr int kNormWarps = kNormThreads / kWarpSize;
/// How many of its quads a thread holds in registers: all of them, up to a width of 4,096.
inline constexpr int kHeldQuads = 4;

__device__ inline int quad_index(int nth) { return thread_id() + nth * kNormThreads; }

/// Asks the L2 cache for the thread's quads of a vector, from its `first` on.
__device__ inline void prefetch_quads(const float* vector, int first, int width) {
#pragma unroll 1
  for (int i = quad_index(first); i < width / 4; i += kNormThreads) prefetch_line(vector + 4 * i);
}

/// The gains of a thread's held quads. They come from DRAM and no kernel writes them, so a kernel
/// fetches them before it waits for the previous kernel.
struct HeldGains {
  float4 quads[kHeldQuads];

  __device__ void fetch(const float* gain, int width) {
#pragma unroll
    for (int nth = 0; nth < kHeldQuads; ++nth) {
      quads[nth] = load_weights_here(gain + 4 * min(quad_index(nth), width / 4 - 1));
    }
    prefetch_quads(gain, kHeldQuads, width);
  }
};

__device__ inline float add_squares(float sum, const float4& x) {
  return fmaf(x.w, x.w, fmaf(x.z, x.z, fmaf(x.y, x.y, fmaf(x.x, x.x, sum))));
}

template <class T>
__device__ uint2 scale_quad(const float4& x, float scale, const float4& gain) {
  return {pack<T>(x.x * scale * gain.x, x.y * scale * gain.y),
          pack<T>(x.z * scale * gain.z, x.w * scale * gain.w)};
}

/// Normalises `count` rows from `first` on, into `out`, [count][out_stride]. `warp_sums` is shared
/// memory for [MaxRows][kNormWarps].
template <class T, int MaxRows>
__device__ void normalise_rows(const NormInput& input, const HeldGains& gains, int first, int count,
                               int width, Bits16* out, int out_stride, float* warp_sums) {
  constexpr int kQuadsAtOnce = kHeldQuads / MaxRows;  // of those that are not held
  const int quads = width / 4;
  // Rows past `count` repeat the last one, so that all loads are issued before any is used.
  const float4* rows[MaxRows];
  float4 held[MaxRows][kHeldQuads];
#pragma unroll
  for (int row = 0; row < MaxRows; ++row) {
    rows[row] = input.row(first + min(row, count - 1), width);
#pragma unroll
    for (int nth = 0; nth < kHeldQuads; ++nth) {
      held[row][nth] = quad_index(nth) < quads ? rows[row][quad_index(nth)] : float4{};
    }
  }

  float squares[MaxRows] = {};
#pragma unroll
  for (int row = 0; row < MaxRows; ++row) {
#pragma unroll
    for (const float4& x : held[row]) squares[row] = add_squares(squares[row], x);
  }
#pragma unroll kQuadsAtOnce
  for (int i = quad_index(kHeldQuads); i < quads; i += kNormThreads) {
#pragma unroll
    for (int row = 0; row < MaxRows; ++row) squares[row] = add_squares(squares[row], rows[row][i]);
  }
#pragma unroll
  for (int row = 0; row < MaxRows; ++row) {
    const float sum = warp_reduce(squares[row], Sum());
    if (lane_id() == 0) warp_sums[row * kNormWarps + warp_id()] = sum;
  }
  __syncthreads();

#pragma unroll
  for (int row = 0; row < MaxRows; ++row) {
    if (row >= count) break;
    const float sum =
        warp_reduce<kNormWarps>(warp_sums[row * kNormWarps + lane_id() % kNormWarps], Sum());
    const float scale = rsqrtf(fmaf(sum, __fdividef(1, static_cast<float>(width)), input.epsilon));
    auto* to = reinterpret_cast<uint2*>(out + row * out_stride);
#pragma unroll
    for (int nth = 0; nth < kHeldQuads; ++nth) {
      if (quad_index(nth) >= quads) break;
      to[quad_index(nth)] = scale_quad<T>(held[row][nth], scale, gains.quads[nth]);
    }
#pragma unroll kQuadsAtOnce
    for (int i = quad_index(kHeldQuads); i < quads; i += kNormThreads) {
      to[i] = scale_quad<T>(rows[row][i], scale,
                            __ldg(reinterpret_cast<const float4*>(input.gain) + i));
    }
  }
}

}  // namespace cria::cuda
