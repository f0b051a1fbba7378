#pragma once

#include <filesystem>
#include <vector>

#include "cria/request.h"

namespace cria {

struct GenerationConfig {
  std::vector<Token> eos_tokens;
  SamplingOptions sampling;  ///< Only what the checkpoint states.
};

/// Reads generation_config.json, with config.json standing in for a missing file or EOS.
GenerationConfig read_generation_config(const std::filesystem::path& folder, int vocab_size);

}  // namespace cria
