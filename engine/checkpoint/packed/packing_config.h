#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/base/json.h"

namespace cria {

/// What `quantization_config` says of how a checkpoint's weights are packed. Modules can differ,
/// and each method has its own way of saying which are which. So this holds the choices, and a
/// module's tensors decide among them.
struct PackingConfig {
  enum class Method { awq, gptq, compressed_tensors, fp8 };

  /// The weights that share a scale. A row, or the whole matrix, always may.
  struct Block {
    int rows = 1;
    int columns = 0;
  };

  Method method = Method::awq;
  std::vector<int> bits;  ///< Of integers that are packed into words: 4 or 8.
  std::vector<Block> blocks;
  bool zeros_less_one = false;  ///< As GPTQ's first version stores them.
  std::string other_file;       ///< AutoGPTQ's name for the weights, in place of model.safetensors.
};

/// Refuses a method or a setting that cria does not read. `unnamed` is the method of settings that
/// name none, as those in a file of their own may not.
PackingConfig read_packing_config(const JsonView& settings,
                                  std::optional<PackingConfig::Method> unnamed = std::nullopt);

}  // namespace cria
