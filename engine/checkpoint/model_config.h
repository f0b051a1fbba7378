#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "engine/checkpoint/rope_config.h"
#include "kernels/shapes.h"

namespace cria {

struct ModelConfig {
  enum class Norm { rms, layer };
  enum class Activation { swiglu, gelu };

  std::string architecture = "llama";  ///< The model_type. It decides the tensors' names.
  int vocab_size = 0;
  int hidden_size = 0;
  int intermediate_size = 0;
  int layers = 0;
  HeadShape attention;
  int max_context = 0;
  float norm_epsilon = 1e-6F;
  RopeConfig rope;
  bool tied_embeddings = false;
  Norm norm = Norm::rms;
  Activation activation = Activation::swiglu;
  bool learned_positions = false;  ///< A table of `max_context` rows takes the place of RoPE.
  bool head_norms = false;  ///< Each head of queries and keys is RMS-normalised before it turns.
  bool qkv_bias = false;
  bool output_bias = false;
  bool mlp_bias = false;
  std::vector<int> windows;  ///< One for each layer, or empty.

  /// A key is visible when key > query - window. 0 is no window.
  [[nodiscard]] int window(int layer) const { return windows.empty() ? 0 : windows[layer]; }
};

/// Reads the folder's config.json, refusing whatever would change the result and is not built.
ModelConfig read_model_config(const std::filesystem::path& folder);

}  // namespace cria
