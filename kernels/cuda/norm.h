#pragma once

#include <cstdint>

#include "kernels/cuda/queue.h"
#include "kernels/dtype.h"
#include "kernels/shapes.h"

namespace cria::cuda {

/// Row i is residual[rows[i]] / its rms * gain; with a shift, the LayerNorm of that row.
struct NormInput {
  const float* residual = nullptr;  ///< [tokens][width]
  const int32_t* rows = nullptr;    ///< Null takes the rows in order.
  const float* gain = nullptr;      ///< [width]
  const float* shift = nullptr;     ///< [width]
  float epsilon = 0;

  [[nodiscard]] CRIA_HOST_DEVICE const float4* row(int index, int width) const {
    const size_t source = rows != nullptr ? rows[index] : index;
    return reinterpret_cast<const float4*>(residual + source * width);
  }
};

/// `out` is [row_count][width].
void normalise(const Queue& queue, const NormInput& input, int row_count, int width, Dtype dtype,
               Bits16* out);

}  // namespace cria::cuda
