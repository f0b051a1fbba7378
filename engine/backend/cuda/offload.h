#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <unordered_set>

#include "engine/model/model.h"

namespace cria::cuda {

/// The matrices that stay in pinned host memory, where the same kernels read them over the bus.
/// They go a block at a time, starting with those of which a token reads the least share: tables of
/// embeddings, then experts, then the rest, and last the head.
class Offload {
 public:
  Offload() = default;
  /// The first `blocks` in that order. `model` must outlive it.
  Offload(const Model& model, int blocks);

  static int most_blocks(const Model& model);

  [[nodiscard]] bool holds(const Tensor* matrix) const { return matrices_.contains(matrix); }
  [[nodiscard]] size_t bytes() const { return bytes_; }
  /// What a lone token reads of them.
  [[nodiscard]] double token_bytes() const { return token_bytes_; }
  /// The most that one of the layers' matmuls reads.
  [[nodiscard]] size_t matmul_bytes() const { return matmul_bytes_; }

 private:
  std::unordered_set<const Tensor*> matrices_;
  size_t bytes_ = 0;
  double token_bytes_ = 0;
  size_t matmul_bytes_ = 0;
};

/// In bytes a second, from pinned memory to the current device. It takes a few milliseconds.
double measure_bus(cudaStream_t stream);

}  // namespace cria::cuda
