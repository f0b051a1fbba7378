#pragma once

#include <cstdint>

#include "kernels/cuda/queue.h"
#include "kernels/dtype.h"
#include "kernels/shapes.h"

namespace cria::cuda {

/// A product that has yet to be added to the residual stream: the sums of a split-k matmul, one for
/// each split. They are added in order, then the bias, then the residual.
struct PartialSums {
  const float* sums = nullptr;  ///< [splits][tokens][width]
  const float* bias = nullptr;  ///< [width], or null
  int splits = 0;               ///< Even; 0 if there is nothing to add.
  int tokens = 0;
  float multiplier = 1;  ///< Of the sum with its bias.
};

/// Row i is residual[rows[i]] / its rms * gain; with a shift, the LayerNorm of that row.
struct NormInput {
  float* residual = nullptr;      ///< [tokens][width]
  const int32_t* rows = nullptr;  ///< Null takes the rows in order.
  const float* gain = nullptr;    ///< [width]
  const float* shift = nullptr;   ///< [width]
  float epsilon = 0;
  PartialSums pending;  ///< Added to the residual, in place, before it is normalised.

  [[nodiscard]] CRIA_HOST_DEVICE const float4* row(int index, int width) const {
    const size_t source = rows != nullptr ? rows[index] : index;
    return reinterpret_cast<const float4*>(residual + source * width);
  }
};

/// Only adds `input.pending`, if there is any, to every row of the residual stream.
void complete_residual(const Queue& queue, const NormInput& input, int width);

/// `out` is [row_count][width].
void normalise(const Queue& queue, NormInput input, int row_count, int width, Dtype dtype,
               Bits16* out);

/// The end of a block that normalises its output:
/// residual = residual_gain * (residual + multiplier * rms_norm(products + bias)).
struct NormalisedOutput {
  const float* products = nullptr;  ///< [tokens][width]
  const float* bias = nullptr;      ///< [width], or null
  const float* gain = nullptr;      ///< [width]
  float epsilon = 0;
  float multiplier = 1;
  float* residual = nullptr;             ///< [tokens][width]
  const float* residual_gain = nullptr;  ///< [1], or null
};

void add_normalised(const Queue& queue, const NormalisedOutput& output, int tokens, int width);

/// rms_norm(products)
struct NormalisedTerm {
  const float* products = nullptr;  ///< [tokens][width]
  const float* gain = nullptr;      ///< [width]
  float epsilon = 0;
};

/// `add_normalised` with the sum of two terms in place of `output`'s products and bias.
void add_normalised_sum(const Queue& queue, const NormalisedTerm& first,
                        const NormalisedTerm& second, const NormalisedOutput& output, int tokens,
                        int width);

}  // namespace cria::cuda
