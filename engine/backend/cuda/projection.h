#pragma once

// The matmuls that blocks are made of, each fused with what comes just before or after it. Few
// tokens go to our own kernels, and many to cuBLAS.

#include <cstdint>

#include "engine/backend/cuda/step_context.h"
#include "engine/backend/cuda/weights.h"

namespace cria::cuda {

/// Rows of the residual stream.
struct Rows {
  int count = 0;
  const int32_t* indices = nullptr;  ///< On the device. Null takes the first `count`.
};

Epilogue::Kind epilogue_for(Mlp::Activation activation);

/// epilogue(weight . x), in as many launches as the matrix needs.
void project(const StepContext& context, const StackedMatrix& weight, const Bits16* x, int tokens,
             const Epilogue& epilogue);

/// The same for experts, as `expert_matmul`. It sets the input's `expert_bytes`.
void project_experts(const StepContext& context, const StackedMatrix& weight,
                     const ExpertInput& input, int splits, const Epilogue& epilogue);

/// epilogue(weight . norm(residual))
void project_normalised(StepContext& context, const Loader::Norm& norm, const StackedMatrix& weight,
                        Rows rows, const Epilogue& epilogue);

/// The operation that ends a block: residual += multiplier * norm(linear(hidden)). The addition may
/// be left to the next `project_normalised`.
struct AddToResidual {
  Loader::Linear linear;
  Loader::Norm norm;  ///< It may have no gain, and is then left out.
  float multiplier = 1;
  const float* residual_gain = nullptr;  ///< As in `NormalisedOutput`, and only with a norm.
  /// Otherwise each of several GPUs has some of the columns, and their products are summed.
  bool is_on_every_gpu = false;

  void operator()(StepContext& context) const;
};

}  // namespace cria::cuda
