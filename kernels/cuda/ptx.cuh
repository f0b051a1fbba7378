#pragma once

// The sm_80 instructions that the matmul and attention kernels are made of.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#include "kernels/dtype.h"

namespace cria::cuda {

/// A piece is the 16 bytes that one vector load moves. It holds this many 16-bit elements.
inline constexpr int kPieceElements = 8;

__device__ inline uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

/// Starts copying 16 bytes past the L1 cache, or writing zeros if not `valid`.
__device__ inline void copy_async(uint4* to, const void* from, bool valid) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(valid ? 16 : 0)
               : "memory");
}

/// Starts copying piece `Index`, if that is below `count`.
template <int Index>
__device__ void copy_piece_async(uint4* to, const uint4* from, int count) {
  asm volatile(
      "{ .reg .pred p; setp.gt.s32 p, %2, %3; @p cp.async.cg.shared.global [%0+%4], [%1+%4], 16; "
      "}" ::"r"(shared_address(to)),
      "l"(from), "r"(count), "n"(Index), "n"(Index * sizeof(uint4))
      : "memory");
}

/// Starts bringing a multiple of 16 bytes into the L2 cache. Does nothing before sm_90.
__device__ inline void prefetch([[maybe_unused]] const void* from, [[maybe_unused]] int bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
#endif
}

/// Starts bringing the line that holds `address` into the L2 cache.
__device__ inline void prefetch_line(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

/// Loads four floats that no kernel writes, at this point in the program. The compiler would move a
/// plain load down to its first use.
__device__ inline float4 load_weights_here(const float* from) {
  float4 out;
  asm volatile("ld.global.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(out.x), "=f"(out.y), "=f"(out.z), "=f"(out.w)
               : "l"(from));
  return out;
}

__device__ inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits until at most `Pending` of this thread's committed groups are unfinished.
template <int Pending>
__device__ void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

/// Likewise for `pending`, up to `Most`: the instruction takes only a constant.
template <int Most>
__device__ void wait_for_copies(int pending) {
  if constexpr (Most > 0) {
    if (pending < Most) return wait_for_copies<Most - 1>(pending);
  }
  wait_for_copies<Most>();
}

/// From shared memory. The compiler may split a plain load, and the parts would have bank
/// conflicts.
__device__ inline uint4 load_whole_piece(const uint4* from) {
  uint4 out;
  asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(out.x), "=r"(out.y), "=r"(out.z), "=r"(out.w)
               : "r"(shared_address(from))
               : "memory");
  return out;
}

/// Four 8 by 8 matrices; lane i gives the address of row i % 8 of matrix i / 8.
__device__ inline uint4 load_matrices(const uint4* row) {
  uint4 out;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(out.x), "=r"(out.y), "=r"(out.z), "=r"(out.w)
               : "r"(shared_address(row))
               : "memory");
  return out;
}

__device__ inline uint4 load_matrices_transposed(const uint4* row) {
  uint4 out;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(out.x), "=r"(out.y), "=r"(out.z), "=r"(out.w)
               : "r"(shared_address(row))
               : "memory");
  return out;
}

/// sums (16 by 8) += a (16 by 16) * b (16 by 8). With g = lane / 4 and t = lane % 4, a lane's sums
/// are x, y: row g, columns 2t and 2t + 1; z, w: the same columns of row g + 8.
template <class T>
__device__ void mma(float4& sums, const uint4& a, uint32_t b_low, uint32_t b_high) {
  // NOLINTNEXTLINE(bugprone-branch-clone): the check does not read assembly
  if constexpr (std::is_same_v<T, __half>) {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums.x), "+f"(sums.y), "+f"(sums.z), "+f"(sums.w)
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b_low), "r"(b_high));
  } else {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums.x), "+f"(sums.y), "+f"(sums.z), "+f"(sums.w)
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b_low), "r"(b_high));
  }
}

__device__ inline void add_to(float2& sums, const float2& terms) {
  sums = {sums.x + terms.x, sums.y + terms.y};
}

__device__ inline void add_to(float4& sums, const float4& terms) {
  sums = {sums.x + terms.x, sums.y + terms.y, sums.z + terms.z, sums.w + terms.w};
}

__device__ inline void add_multiple(float4& sums, const float4& terms, float multiplier) {
  sums = {fmaf(terms.x, multiplier, sums.x), fmaf(terms.y, multiplier, sums.y),
          fmaf(terms.z, multiplier, sums.z), fmaf(terms.w, multiplier, sums.w)};
}

/// Rounds two values to T; `low` comes first in memory.
template <class T>
__device__ uint32_t pack(float low, float high) {
  uint32_t bits = 0;
  // NOLINTNEXTLINE(bugprone-branch-clone): the check does not read assembly
  if constexpr (std::is_same_v<T, __half>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  }
  return bits;
}

/// For a kernel's outputs, whose type need not be that of its inputs.
__device__ inline uint32_t pack(Dtype dtype, float low, float high) {
  return dtype == Dtype::f16 ? pack<__half>(low, high) : pack<__nv_bfloat16>(low, high);
}

__device__ inline Bits16 narrow_to(Dtype dtype, float value) {
  return static_cast<Bits16>(pack(dtype, value, 0));
}

template <class T>
__device__ float2 unpack(uint32_t bits) {
  if constexpr (std::is_same_v<T, __half>) {
    return {__half2float(__ushort_as_half(static_cast<Bits16>(bits))),
            __half2float(__ushort_as_half(static_cast<Bits16>(bits >> 16)))};
  } else {
    return {__uint_as_float(bits << 16), __uint_as_float(bits & 0xFFFF0000)};
  }
}

/// 2^x to 2 ulp, with subnormal results flushed to 0.
__device__ inline float fast_exp2(float x) {
  float power = 0;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}

}  // namespace cria::cuda
