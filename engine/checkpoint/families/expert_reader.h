#pragma once

#include <string>
#include <vector>

#include "engine/checkpoint/families/family.h"

namespace cria {

struct ExpertSizes {
  int count = 0;
  int chosen = 0;
  int width = 0;  ///< Of each one's hidden values.
};

/// From num_experts, or num_local_experts, and the family's own keys. A size of 0 in `usual` makes
/// its key required.
ExpertSizes read_expert_sizes(const JsonView& config, const char* chosen_key, const char* width_key,
                              const ExpertSizes& usual);

/// The experts of `module`, such as "model.layers.0.mlp.experts", whether they were saved one by
/// one or stacked.
std::vector<Experts::Expert> find_experts(const JsonView& config, TensorFinder& tensors,
                                          const std::string& module, const ExpertSizes& sizes,
                                          int hidden_size);

/// Adds the keys and tensors of experts, for a layer that has them under "mlp.".
void add_gguf_experts(GgufLayout& layout);

}  // namespace cria
