#pragma once

#include <initializer_list>

#include "engine/backend/cuda/resources.h"
#include "engine/backend/cuda/uploader.h"
#include "engine/backend/weight_loader.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/cuda/matmul/matmul.h"

namespace cria::cuda {

/// Uploads matrices row-major, the one layout that both our matmul and cuBLAS read.
class Weights {
 public:
  using Matrix = cuda::Matrix;
  using Vector = const float*;

  /// `memory` owns what is loaded. `threads` read the files; 0 chooses their number.
  Weights(DeviceMemory& memory, Uploader& uploader, Dtype dtype, int threads);

  Matrix load_matrix(std::initializer_list<const Tensor*> parts);
  Vector load_vector(std::initializer_list<const Tensor*> parts);

 private:
  void send(const Tensor& tensor, Bits16* to);

  DeviceMemory& memory_;
  Uploader& uploader_;
  Dtype dtype_;
  cpu::ThreadPool readers_;
};

using Loader = WeightLoader<Weights>;

}  // namespace cria::cuda
