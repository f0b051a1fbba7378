#pragma once

#include <cublas_v2.h>

#include <cstddef>
#include <string>

#include "engine/backend/cuda/resources.h"
#include "kernels/cuda/matmul/matmul.h"

namespace cria::cuda {

/// cuBLAS, for matmuls large enough to be bound by arithmetic. It promises no order of summation.
class Blas {
 public:
  /// What NVIDIA recommends for sm_90. With a workspace of ours, a call allocates nothing.
  static constexpr size_t kWorkspaceBytes = size_t{32} << 20;

  Blas(cudaStream_t stream, std::byte* workspace);

  [[nodiscard]] std::string version() const;

  struct Output {
    float* data = nullptr;  ///< [tokens][stride]
    size_t stride = 0;
    bool accumulate = false;
    float multiplier = 1;
  };

  /// out[token][row] = or += multiplier * dot(x[token], weights[row])
  void multiply(const Matrix& weights, const Bits16* x, int tokens, const Output& out) const;

 private:
  Owned<cublasHandle_t, cublasDestroy_v2> handle_;
};

}  // namespace cria::cuda
