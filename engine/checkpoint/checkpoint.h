#pragma once

#include <optional>
#include <string_view>

#include "engine/checkpoint/embedding_config.h"
#include "engine/checkpoint/generation_config.h"
#include "engine/model/model.h"

namespace cria {

class Source;

/// All that a back end needs of a source.
struct Checkpoint {
  Model model;
  GenerationConfig generation;
  std::optional<EmbeddingConfig> embedding;  ///< Set if the model's head pools.
};

/// Checks the settings and locates the weights, without reading them. Refuses whatever would
/// change the result and is not built. `quantize` and `max_context` are the engine's options; the
/// latter matters only if it takes other RoPE frequencies to reach it.
Checkpoint read_checkpoint(Source& source, std::string_view quantize = {}, int max_context = 0);

}  // namespace cria
