#pragma once

#include <initializer_list>

#include "engine/backend/cuda/resources.h"
#include "engine/checkpoint/tensor.h"
#include "kernels/cuda/matmul.h"

namespace cria::cuda {

/// Uploads matrices row-major, the one layout that both our matmul and cuBLAS read.
class Weights {
 public:
  using Matrix = cuda::Matrix;
  using Vector = const float*;

  /// `memory` owns what is loaded.
  Weights(DeviceMemory& memory, Dtype dtype) : memory_(memory), dtype_(dtype) {}

  Matrix load_matrix(std::initializer_list<const Tensor*> parts);
  Vector load_vector(std::initializer_list<const Tensor*> parts) {
    return memory_.upload(to_floats(parts));
  }

 private:
  void write(const Tensor& tensor, Bits16* to);

  DeviceMemory& memory_;
  Dtype dtype_;
};

}  // namespace cria::cuda
