#pragma once

#include "engine/base/json.h"
#include "tokenizer/algorithms/pipeline.h"
#include "tokenizer/readers/tokenizer_config.h"

namespace cria::tokenizer {

/// Mistral's tekken.json: a pattern, special tokens, and then byte strings in the order in which
/// they merge.
Pipeline read_tekken(JsonView root, const TokenizerConfig& config);

}  // namespace cria::tokenizer
