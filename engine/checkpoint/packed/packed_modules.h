#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/checkpoint/packed/packing_config.h"
#include "engine/checkpoint/safetensors.h"

namespace cria {

/// The names that the checkpoint had before it was quantised, sorted: the several tensors of a
/// packed module count as its `weight`. Scales for activations and caches are left out.
std::vector<std::string> unpacked_names(const TensorFiles& files, const PackingConfig& config);

/// Whether `name` is the weight of a module that is stored packed.
bool is_packed(const TensorFiles& files, const PackingConfig& config, const std::string& name);

/// Such a weight. Throws unless its tensors have the types and shapes for it.
Tensor packed_weight(const TensorFiles& files, const PackingConfig& config, const std::string& name,
                     int outputs, int inputs);

/// AutoGPTQ saves such a bias with each packed module that had none. This reads it.
bool is_zero_bias(const TensorFiles& files, const PackingConfig& config, const std::string& name);

}  // namespace cria
