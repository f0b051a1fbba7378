#pragma once

#include "engine/backend/cuda/resources.h"
#include "engine/model/model.h"
#include "kernels/cuda/experts/routing.h"

namespace cria::cuda {

bool has_shared_mlp(const Model& model);

/// The device buffers that a model's blocks of experts share. A model with none gets none.
struct ExpertSpace {
  ExpertSpace(DeviceMemory& memory, const Model& model, int step_tokens);

  Routing routing;  ///< For the largest step, and the most experts of any block.
  float* logits = nullptr;
  /// For experts that have an MLP beside them: its output, [the step's tokens][hidden], and right
  /// after that theirs, so that one sum over several GPUs serves both.
  float* outputs = nullptr;
};

}  // namespace cria::cuda
