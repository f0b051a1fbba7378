#pragma once

#include "tokenizer/json_file.h"
#include "tokenizer/pipeline.h"
#include "tokenizer/tokenizer_config.h"

namespace cria::tokenizer {

bool is_converted_from_sentencepiece(JsonValue root);

/// `root` is that of a tokenizer.json. Throws LoadError.
Pipeline read_pipeline(JsonValue root, const TokenizerConfig& config);

}  // namespace cria::tokenizer
