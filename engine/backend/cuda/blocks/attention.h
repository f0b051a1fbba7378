#pragma once

#include <vector>

#include "engine/backend/attention_layout.h"
#include "engine/backend/cuda/resources.h"
#include "engine/backend/cuda/step_packer.h"
#include "kernels/cuda/attention/attention.h"

namespace cria::cuda {

/// One for each of the layout's kinds, for this queue's device and settings.
std::vector<AttentionSetup> set_up_attention(const Queue& queue, const AttentionLayout& layout,
                                             const Capacity& capacity);

/// The device buffers that a model's attention blocks share.
struct AttentionSpace {
  AttentionSpace(DeviceMemory& memory, const Queue& queue, const AttentionLayout& layout,
                 const Capacity& capacity);

  /// For the most blocks that any setting of the queue allows.
  std::vector<AttentionSetup> largest_setups;
  int rotation_count;
  const float2* frequencies = nullptr;  ///< As in `EmbedArguments`, like `rotations`.
  float2* rotations = nullptr;
  Bits16* queries;  ///< [tokens][heads][head_dim]
  AttentionWorkspace workspace;
};

}  // namespace cria::cuda
