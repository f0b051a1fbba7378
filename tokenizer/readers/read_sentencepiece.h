#pragma once

#include <string_view>

#include "tokenizer/algorithms/pipeline.h"
#include "tokenizer/readers/tokenizer_config.h"

namespace cria::tokenizer {

/// `contents` is that of a tokenizer.model. Added tokens are found as transformers finds them, and
/// the text between them is encoded as sentencepiece does.
Pipeline read_sentencepiece(std::string_view contents, TokenizerConfig config);

}  // namespace cria::tokenizer
