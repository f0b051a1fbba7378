#pragma once

// RoPE and a gate each combine two rows of the product. A matmul therefore works on pairs of rows,
// and gives both of a pair to one thread. The weights stay in their own order, which cuBLAS reads.

#include "kernels/cuda/matmul/epilogue.h"
#include "kernels/cuda/ptx.cuh"

namespace cria::cuda {

struct RowPairs {
  int rows;
  int distance;  ///< From a pair's low row to its high one; a multiple of 8.

  RowPairs(int matrix_rows, int pair_distance) : rows(matrix_rows), distance(pair_distance) {}
  RowPairs(const Epilogue& epilogue, int matrix_rows) : rows(matrix_rows), distance(8) {
    if (epilogue.gated()) distance = rows / 2;
    if (epilogue.kind == Epilogue::Kind::qkv) distance = epilogue.heads.cache.shape.head_dim / 2;
  }

  /// A tile is 8 pairs. In the last tile, either row of a pair may be past the matrix's end.
  /// Kernels ask for each tile, and `ceil_div`'s signed division would take three more
  /// instructions.
  [[nodiscard]] __host__ __device__ int tiles() const { return (rows + 15) >> 4; }
  [[nodiscard]] __device__ int low_row(int pair) const { return pair + pair / distance * distance; }
};

__device__ inline float times_sigmoid(float value, float of) {
  return __fdividef(value, __fadd_rn(1, __expf(-of)));
}

/// (1 + tanh(u)) / 2 is sigmoid(2u).
__device__ inline float gelu(float x) {
  constexpr float kTwiceRootOfTwoOverPi = 1.5957691216F;
  const float cubic = fmaf(__fmul_rn(0.044715F, __fmul_rn(x, x)), x, x);
  return times_sigmoid(x, __fmul_rn(kTwiceRootOfTwoOverPi, cubic));
}

/// Applies the epilogue to one pair of rows of one token. The constructor only loads operands, so
/// that a thread can start the loads of several writers before it needs any of them.
class PairWriter {
 public:
  PairWriter() = default;

  __device__ PairWriter(const Epilogue& epilogue, const RowPairs& pairs, int token, int token_count,
                        int low_row)
      : token_(token < token_count && low_row < pairs.rows ? token : kNothing), row_(low_row) {
    if (token_ == kNothing) return;
    if (epilogue.bias != nullptr) {
      bias_ = {epilogue.bias[row_], epilogue.bias[min(row_ + pairs.distance, pairs.rows - 1)]};
    }
    if (epilogue.kind == Epilogue::Kind::add) {
      const float* old = epilogue.floats + token * epilogue.stride + row_;
      operand_ = {old[0], row_ + pairs.distance < pairs.rows ? old[pairs.distance] : 0};
    } else if (epilogue.kind == Epilogue::Kind::qkv) {
      const HeadTargets& heads = epilogue.heads;
      operand_ = heads.rotated_pairs > 0
                     ? heads.rotations[token * heads.rotation_stride + row_ % pairs.distance]
                     : float2{1, 0};
      cache_index_ = heads.cache_indices[token];
    }
  }

  __device__ void write(const Epilogue& epilogue, const RowPairs& pairs, float low,
                        float high) const {
    if (token_ == kNothing) return;
    low = __fadd_rn(low, bias_.x);
    high = __fadd_rn(high, bias_.y);
    const size_t offset = token_ * epilogue.stride + row_;
    if (epilogue.kind == Epilogue::Kind::swiglu) {
      epilogue.halves[offset] = narrow_to(epilogue.dtype, times_sigmoid(low, low) * high);
    } else if (epilogue.kind == Epilogue::Kind::geglu) {
      const float opened = __fmul_rn(gelu(low), epilogue.multiplier);
      epilogue.halves[offset] = narrow_to(epilogue.dtype, opened * high);
    } else if (epilogue.kind == Epilogue::Kind::gelu) {
      epilogue.halves[offset] = narrow_to(epilogue.dtype, gelu(low));
      if (row_ + pairs.distance >= pairs.rows) return;
      epilogue.halves[offset + pairs.distance] = narrow_to(epilogue.dtype, gelu(high));
    } else if (epilogue.kind == Epilogue::Kind::qkv) {
      write_qkv(epilogue, pairs.distance, low, high);
    } else {
      epilogue.floats[offset] = fmaf(low, epilogue.multiplier, operand_.x);
      if (row_ + pairs.distance >= pairs.rows) return;
      epilogue.floats[offset + pairs.distance] = fmaf(high, epilogue.multiplier, operand_.y);
    }
  }

 private:
  static constexpr int kNothing = -1;

  __device__ void write_qkv(const Epilogue& epilogue, int distance, float low, float high) const {
    const LayerCache& cache = epilogue.heads.cache;
    const HeadShape& shape = cache.shape;
    const int kv_row = row_ - shape.q_width();
    const bool is_value = kv_row >= shape.kv_width();
    Bits16* out = epilogue.halves + token_ * epilogue.stride + row_;
    if (kv_row >= 0) {
      if (cache_index_ < 0) return;
      const int row = is_value ? kv_row - shape.kv_width() : kv_row;
      std::byte* half = cache.half(cache_index_ / kPageTokens, row / shape.head_dim, is_value);
      out = reinterpret_cast<Bits16*>(half) + cache_index_ % kPageTokens * shape.head_dim +
            row % shape.head_dim;
    }
    // Spelt out, so that the compiler cannot fuse it differently in different kernels.
    const float2 rotation = operand_;
    out[0] = narrow_to(epilogue.dtype,
                       is_value ? low : fmaf(low, rotation.x, -__fmul_rn(high, rotation.y)));
    out[distance] = narrow_to(epilogue.dtype,
                              is_value ? high : fmaf(high, rotation.x, __fmul_rn(low, rotation.y)));
  }

  int token_ = kNothing;
  int row_ = 0;
  int cache_index_ = 0;
  float2 bias_ = {0, 0};
  float2 operand_ = {0, 0};  // for `add`, the old values; for `qkv`, the cosine and sine
};

}  // namespace cria::cuda
