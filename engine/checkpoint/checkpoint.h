#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/checkpoint/generation_config.h"
#include "engine/checkpoint/model_config.h"
#include "engine/model/tensor.h"

namespace cria {

struct LinearTensors {
  Tensor weight;  ///< [outputs][inputs]
  Tensor bias;
};

struct NormTensors {
  Tensor gain, shift;
};

/// What the model's family lacks is empty.
struct LayerTensors {
  NormTensors attention_norm;
  LinearTensors query, key, value, output;
  Tensor query_gain, key_gain;
  NormTensors mlp_norm;
  LinearTensors gate, up, down;
};

struct Checkpoint {
  ModelConfig config;
  GenerationConfig generation;
  Tensor embedding;
  Tensor positions;
  std::vector<LayerTensors> layers;
  NormTensors final_norm;
  Tensor lm_head;  ///< The embedding again, if they are tied.

  [[nodiscard]] bool tied() const { return lm_head.is_stored_with(embedding); }
  /// Every matrix, once.
  [[nodiscard]] std::vector<const Tensor*> matrices() const;

  [[nodiscard]] int64_t parameters() const;
};

/// Gives the tensor of this name and shape, as it is stored. `rows` is 0 for a vector.
using TensorSource = std::function<Tensor(const std::string& name, int rows, int columns)>;

/// Asks `source` for each tensor that `config` implies, by its name in transformers.
Checkpoint assemble_checkpoint(const ModelConfig& config, const TensorSource& source);

/// Checks the folder's files and opens its weights, without reading them.
Checkpoint open_checkpoint(const std::filesystem::path& folder);

/// Called often during a load, with the number of weights on the device so far. It may throw.
using LoadProgress = std::function<void(int64_t loaded)>;

/// The 16-bit type to hold the matrices in, given `EngineOptions::dtype`.
Dtype choose_dtype(
    const Checkpoint& checkpoint, std::string_view requested,
    const LoadProgress& progress = [](int64_t) {});

}  // namespace cria
