#pragma once

#include "tokenizer/algorithms/pipeline.h"
#include "tokenizer/readers/files.h"
#include "tokenizer/readers/tokenizer_config.h"

namespace cria::tokenizer {

bool is_converted_from_sentencepiece(JsonView root);

/// `root` is that of a tokenizer.json.
Pipeline read_pipeline(JsonView root, const TokenizerConfig& config);

}  // namespace cria::tokenizer
