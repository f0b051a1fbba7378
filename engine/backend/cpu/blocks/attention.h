#pragma once

#include <cstdint>
#include <vector>

#include "engine/backend/attention_layout.h"
#include "engine/backend/step.h"
#include "kernels/cpu/attention/attention.h"
#include "kernels/cpu/buffer.h"

namespace cria::cpu {

/// What is worked out once a step, for all of its attention blocks.
struct AttentionSpace {
  struct Rotations {
    std::vector<float> frequencies;  ///< Empty for blocks with no RoPE.
    float factor = 1;
    Buffer<float> of_tokens;  ///< [tokens][head_dim]
  };

  AttentionSpace(const AttentionLayout& layout, size_t most_tokens);

  void plan(const Step& step, int threads);

  HeadShape heads;
  std::vector<AttentionTask> tasks;
  Buffer<int32_t> cache_indices;     ///< [tokens]
  std::vector<Rotations> rotations;  ///< One for each of the layout's `ropes`.
};

}  // namespace cria::cpu
