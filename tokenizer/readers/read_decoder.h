#pragma once

#include <vector>

#include "tokenizer/algorithms/added_tokens.h"
#include "tokenizer/algorithms/bpe.h"
#include "tokenizer/algorithms/pipeline.h"
#include "tokenizer/readers/files.h"

namespace cria::tokenizer {

/// Runs the decoder of a tokenizer.json over every token. Refuses a decoder under which a token's
/// text depends on its neighbours, since that text could not be streamed.
TokenTable read_token_table(JsonView root, const Vocabulary& vocabulary,
                            const std::vector<AddedToken>& added_tokens);

}  // namespace cria::tokenizer
