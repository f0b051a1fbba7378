#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/model/model.h"
#include "kernels/cpu/buffer.h"

namespace cria::cpu {

/// What a model's blocks of experts share. A model with none gets none.
struct ExpertSpace {
  ExpertSpace(const Model& model, size_t step_tokens);

  Buffer<ExpertChoice> choices;  ///< [tokens][chosen]
  Buffer<int32_t> place_tokens;
  Buffer<ExpertRun> runs;
};

}  // namespace cria::cpu
