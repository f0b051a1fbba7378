#pragma once

#include <initializer_list>
#include <span>
#include <vector>

#include "engine/backend/weight_loader.h"
#include "kernels/cpu/buffer.h"
#include "kernels/cpu/matmul/matmul.h"
#include "kernels/cpu/thread_pool.h"

namespace cria::cpu {

/// The engine's own copy of the weights. The matrices share one buffer of huge pages, since a
/// decode step reads them all and would otherwise miss the TLB every 4 KiB.
class Weights {
 public:
  using Matrix = std::vector<cpu::Matrix>;
  using Vector = std::span<const float>;

  /// Has room for the model's matrices, which the pool's threads will read.
  Weights(const Model& model, Dtype dtype, ThreadPool& pool);

  /// A matrix for each of the tensors.
  Matrix load_matrix(const TensorStack& stack);
  Vector load_vector(std::initializer_list<const Tensor*> parts) {
    return vectors_.emplace_back(to_floats(parts));
  }

 private:
  cpu::Matrix load_part(const Tensor& part);

  Dtype dtype_;
  ThreadPool& pool_;
  Buffer<std::byte> matrices_;
  size_t used_ = 0;
  std::vector<std::vector<float>> vectors_;
};

using Loader = WeightLoader<Weights>;

}  // namespace cria::cpu
