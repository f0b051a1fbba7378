#pragma once

#include "engine/backend/backend.h"

namespace cria::cuda {

/// The 16-bit types of what a step reads. The residual stream, sums and logits are always fp32.
struct DataTypes {
  explicit DataTypes(const BackendOptions& options)
      : weights(options.dtype), activations(options.dtype) {}

  Dtype weights;
  /// A matmul's input. Tensor cores take both operands in one type, so weights that go to them as
  /// they are stored decide it.
  Dtype activations;
};

}  // namespace cria::cuda
