#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/checkpoint/packed/packing_config.h"
#include "engine/checkpoint/safetensors.h"

namespace cria {

/// Makes each quantised stack of experts a packed module with all their rows: STACK_packed and
/// STACK_scale become STACK.weight_packed and STACK.weight_scale, and so on.
void present_stacks_as_modules(TensorFiles& files);

/// The names that the checkpoint had before it was quantised, sorted: the several tensors of a
/// packed module count as its `weight`.
std::vector<std::string> unpacked_names(const TensorFiles& files, const PackingConfig& config);

/// Whether `name` is the weight of a module that is stored packed.
bool is_packed(const TensorFiles& files, const PackingConfig& config, const std::string& name);

/// Such a weight. Throws unless its tensors have the types and shapes for it.
Tensor packed_weight(const TensorFiles& files, const PackingConfig& config, const std::string& name,
                     int outputs, int inputs);

/// Whether `name` is a scale or zero point for activations or the cache, which cria does not need.
bool scales_activations(std::string_view name);

/// The packed codes that stand in place of the weight `name`, in any format. Null if there are
/// none.
const StoredTensor* find_packed_codes(const TensorFiles& files, const std::string& name);

/// AutoGPTQ, and scripts that convert other families to Llama, save such a bias with a module that
/// had none, packed or not. This reads it.
bool is_zero_bias(const TensorFiles& files, const std::string& name);

}  // namespace cria
