#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <string>

#include "cria/error.h"
#include "kernels/cuda/tuning.h"

namespace cria::cuda {

/// The error for a CUDA or cuBLAS call that failed. `action` completes "CUDA failed to ...".
inline Error failure(const std::string& action, const char* cause, bool out_of_memory) {
  return {out_of_memory ? ErrorCode::out_of_memory : ErrorCode::device,
          "CUDA failed to " + action + ": " + cause};
}

inline void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  throw failure(action, cudaGetErrorString(status), status == cudaErrorMemoryAllocation);
}

/// Where kernels are launched, and what their launchers need to know of the device.
struct Queue {
  cudaStream_t stream = nullptr;
  int multiprocessors = 0;
  size_t max_shared_bytes = 0;
  int code_architecture = 0;  ///< What the kernels that run here were compiled for, such as 90.
  /// Whether kernels use programmatic dependent launch: each may start, and fetch its weights,
  /// before the previous one ends.
  bool chained = false;
  Tuning tuning;

  [[nodiscard]] Queue unchained() const {
    Queue plain = *this;
    plain.chained = false;
    return plain;
  }
};

/// Describes the current device. Chained if the device, the driver and the build allow it.
/// CRIA_CUDA_PDL=0 and CRIA_CUDA_TUNING change its tuning.
Queue make_queue(cudaStream_t stream);

}  // namespace cria::cuda
