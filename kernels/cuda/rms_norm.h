#pragma once

#include <cstdint>

#include "kernels/cuda/queue.h"
#include "kernels/dtype.h"

namespace cria::cuda {

/// Row i is residual[rows[i]] / its rms * gain.
struct NormInput {
  const float* residual = nullptr;  ///< [tokens][width]
  const int32_t* rows = nullptr;    ///< Null takes the rows in order.
  const float* gain = nullptr;      ///< [width]
  float epsilon = 0;
};

/// `out` is [row_count][width].
void rms_norm(const Queue& queue, const NormInput& input, int row_count, int width, Dtype dtype,
              Bits16* out);

}  // namespace cria::cuda
