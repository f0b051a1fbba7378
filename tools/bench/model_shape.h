#pragma once

// Checkpoints that are in no file, for benchmarks, checks and tests.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/checkpoint/checkpoint.h"

namespace cria::bench {

/// What a made-up config.json says. A family heeds only the keys that it has.
struct ModelShape {
  std::string architecture = "llama";  ///< The model_type.
  int vocab_size = 0;
  int hidden_size = 0;
  int intermediate_size = 0;
  int layers = 0;
  HeadShape attention;
  int max_context = 0;
  float norm_epsilon = 1e-5F;
  Rope rope;  ///< Unscaled, or with yarn.
  bool tied_embeddings = false;
  bool attention_bias = false;
  bool mlp_bias = false;
  std::vector<int> windows;  ///< One for each layer, or empty. 0 is no window.
  RoutingRule routing;       ///< Each expert has the `intermediate_size`.
  std::string more_keys;     ///< A JSON object, or empty.
};

/// "smollm2-135m", "llama-3.2-1b", "llama-3.1-8b", "gemma-3-12b" or "qwen3-30b-a3b".
ModelShape named_shape(std::string_view name);

std::string config_json(const ModelShape& shape);

/// Gives the tensor that transformers stores under this name. `rows` is 0 for a vector.
using TensorMaker = std::function<Tensor(const std::string& name, int rows, int columns)>;

/// A `TensorMaker` for when only sizes matter: its tensors cannot be read.
Tensor shape_only(const std::string& name, int rows, int columns);

/// Reads `config`, the text of a config.json, through the engine's own families.
Checkpoint made_up_checkpoint(std::string_view config, const TensorMaker& make = shape_only);

/// Checks and timings go through logits, so this gives an embedding model a head, tied to its
/// tokens.
inline Checkpoint with_logits(Checkpoint checkpoint) {
  checkpoint.model.head.pools = false;
  checkpoint.embedding.reset();
  return checkpoint;
}

}  // namespace cria::bench
