#pragma once

#include <cuda_runtime.h>

#include "kernels/dtype.h"

namespace cria::cuda {

/// Two elements of a row, with 0 for a negative index.
__device__ inline ushort2 gather_duo(const Bits16* row, int2 indices) {
  return {indices.x < 0 ? Bits16{} : row[indices.x], indices.y < 0 ? Bits16{} : row[indices.y]};
}

}  // namespace cria::cuda
