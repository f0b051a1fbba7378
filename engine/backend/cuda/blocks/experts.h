#pragma once

#include "engine/backend/cuda/resources.h"
#include "engine/model/model.h"
#include "kernels/cuda/experts/routing.h"

namespace cria::cuda {

/// The device buffers that a model's blocks of experts share. A model with none gets none.
struct ExpertSpace {
  ExpertSpace(DeviceMemory& memory, const Model& model, int step_tokens);

  Routing routing;  ///< For the largest step, and the most experts of any block.
  float* logits = nullptr;
  // [tokens][hidden], for experts that have an MLP beside them.
  float* shared_output = nullptr;
  float* routed_output = nullptr;
};

}  // namespace cria::cuda
