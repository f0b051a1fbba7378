#pragma once

#include <cstddef>

#include "kernels/cuda/queue.h"
#include "kernels/dtype.h"

namespace cria::cuda {

/// out = gelu(gates) * values, for values that no matmul gives.
struct GateArguments {
  const float* gates = nullptr;   ///< [tokens][width]
  const float* values = nullptr;  ///< [tokens][value_stride]
  size_t value_stride = 0;
  int tokens = 0;
  int width = 0;
  Dtype dtype = Dtype::bf16;
  Bits16* out = nullptr;  ///< [tokens][width]
};

void gate_values(const Queue& queue, const GateArguments& arguments);

}  // namespace cria::cuda
