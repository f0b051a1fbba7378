#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <stdexcept>
#include <string>

#include "kernels/cuda/tuning.h"

namespace cria::cuda {

/// A CUDA or cuBLAS call that failed.
class Failure : public std::runtime_error {
 public:
  Failure(const std::string& action, const char* cause, bool out_of_memory)
      : std::runtime_error("CUDA failed to " + action + ": " + cause),
        out_of_memory_(out_of_memory) {}

  [[nodiscard]] bool out_of_memory() const { return out_of_memory_; }

 private:
  bool out_of_memory_;
};

/// `action` completes "CUDA failed to ...".
inline void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  throw Failure(action, cudaGetErrorString(status), status == cudaErrorMemoryAllocation);
}

/// Where kernels are launched, and what their launchers need to know of the device.
struct Queue {
  cudaStream_t stream = nullptr;
  int multiprocessors = 0;
  size_t max_shared_bytes = 0;
  int code_architecture = 0;  ///< What the kernels that run here were compiled for, such as 90.
  /// Programmatic dependent launch: a kernel may start, and fetch weights, before the last ends.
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
