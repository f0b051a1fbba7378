#pragma once

#include <filesystem>
#include <string>

#include "kernels/shapes.h"

namespace cria {

struct RopeConfig {
  enum class Scaling { none, linear, llama3 };

  double theta = 10000;
  Scaling scaling = Scaling::none;
  double factor = 1;
  // For llama3.
  double low_frequency_factor = 1;
  double high_frequency_factor = 4;
  int original_context = 0;
};

struct ModelConfig {
  std::string architecture = "llama";
  int vocab_size = 0;
  int hidden_size = 0;
  int intermediate_size = 0;
  int layers = 0;
  HeadShape attention;
  int max_context = 0;
  float norm_epsilon = 1e-6F;
  RopeConfig rope;
  bool tied_embeddings = false;
};

/// Reads the folder's config.json, refusing whatever would change the result and is not built.
ModelConfig read_model_config(const std::filesystem::path& folder);

}  // namespace cria
