#pragma once

#include "engine/backend/attention_layout.h"
#include "engine/backend/backend.h"
#include "engine/backend/cuda/resources.h"
#include "kernels/cuda/attention/attention.h"

namespace cria::cuda {

/// The device buffers that a model's attention blocks share.
struct AttentionSpace {
  AttentionSpace(DeviceMemory& memory, const AttentionLayout& layout, const Capacity& capacity);

  int rope_count;
  const float2* frequencies;  ///< As in `EmbedArguments`, like `rotations`.
  float2* rotations;
  Bits16* queries;    ///< [tokens][heads][head_dim]
  DecodeWork decode;  ///< Lacks what comes with a step: the chunks and their count.
};

}  // namespace cria::cuda
