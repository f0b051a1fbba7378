#pragma once

#include <filesystem>
#include <memory>

#include "tokenizer/readers/tokenizer_config.h"
#include "tokenizer/tokenizer.h"

namespace cria::tokenizer {

/// Reads the folder's tokenizer.json, or else its tokenizer.model.
std::unique_ptr<Tokenizer> read_tokenizer(const std::filesystem::path& folder,
                                          const TokenizerConfig& config);

}  // namespace cria::tokenizer
