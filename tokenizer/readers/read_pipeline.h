#pragma once

#include "tokenizer/algorithms/pipeline.h"
#include "tokenizer/readers/json_file.h"
#include "tokenizer/readers/tokenizer_config.h"

namespace cria::tokenizer {

bool is_converted_from_sentencepiece(JsonValue root);

/// `root` is that of a tokenizer.json. Throws LoadError.
Pipeline read_pipeline(JsonValue root, const TokenizerConfig& config);

}  // namespace cria::tokenizer
