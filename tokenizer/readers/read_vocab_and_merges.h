#pragma once

#include <filesystem>

#include "tokenizer/algorithms/pipeline.h"
#include "tokenizer/readers/tokenizer_config.h"

namespace cria::tokenizer {

/// Reads vocab.json and merges.txt, which GPT-2's and Qwen's older tokenizers save in place of a
/// tokenizer.json. The other stages are those that the tokenizer's class has in transformers.
Pipeline read_vocab_and_merges(const std::filesystem::path& folder, const TokenizerConfig& config);

}  // namespace cria::tokenizer
