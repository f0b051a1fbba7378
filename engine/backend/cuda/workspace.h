#pragma once

#include <cstddef>

#include "engine/backend/backend.h"
#include "engine/backend/cuda/resources.h"
#include "engine/backend/cuda/sampler_buffers.h"
#include "kernels/cuda/attention/attention.h"
#include "kernels/cuda/matmul/matmul.h"

namespace cria::cuda {

/// Every device buffer that a step uses, apart from the weights and the cache. All are sized for
/// the largest step, so their addresses can be recorded in graphs and no step allocates.
struct Workspace {
  Workspace(DeviceMemory& memory, const Checkpoint& checkpoint, const BackendOptions& options,
            const Capacity& capacity);

  std::byte* step;
  const float* frequencies;

  // One row for each token of the step.
  float2* rotations;
  float* residual;
  Bits16* normalised;
  Bits16* queries;
  Bits16* hidden;             ///< Attention's output, or the MLP's.
  float* products = nullptr;  ///< Those that await an epilogue.

  std::byte* blas = nullptr;  ///< Null if cuBLAS is not to be used.
  MatmulWorkspace matmul;
  DecodeWork decode;
  SamplerBuffers sampler;
};

}  // namespace cria::cuda
