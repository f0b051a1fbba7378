#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "engine/backend/attention_layout.h"
#include "tools/bench/sampler_rig.h"

namespace cria::bench {

/// What the CUDA back end does to a step on the host before sending it.
using Packing = std::function<void(const Step&)>;

/// As for an H100. It needs no GPU, but is empty without the CUDA runtime.
Packing make_cuda_packing(const Capacity& capacity, const HeadShape& shape);

/// How the current GPU runs a step's attention, in the model's first layer.
struct AttentionFacts {
  int stages = 0;
  int stage_bytes = 0;
  int team_blocks = 0;
  std::vector<int> team_chunks;  ///< How many chunks of keys each team reads.
  int merges = 0;
  int longest_merge = 0;  ///< In partial results.
};

AttentionFacts cuda_attention_facts(const AttentionLayout& layout, const Capacity& capacity,
                                    const Step& step);

/// What libcria_cuda_rigs.so exports, for the functions of the same names to call.
struct CudaRigs {
  bool (*has_device)(int ordinal);
  std::unique_ptr<SamplerRig> (*make_sampler_rig)(const SamplerInput& input, int ordinal);
  Packing (*make_packing)(const Capacity& capacity, const HeadShape& shape);
  AttentionFacts (*attention_facts)(const AttentionLayout& layout, const Capacity& capacity,
                                    const Step& step);
};

}  // namespace cria::bench
