#pragma once

// A GGUF file says only which tokens were added, and not how the checkpoint found them in a text.

#include <vector>

#include "engine/base/gguf.h"
#include "tokenizer/algorithms/added_tokens.h"
#include "tokenizer/readers/gguf_vocabulary.h"

namespace cria::tokenizer {

/// With the flags that the model's family is known to give them.
std::vector<AddedToken> read_gguf_added_tokens(const GgufFile& file,
                                               const GgufVocabulary& vocabulary);

/// The converter respells Gemma's runs of space marks as spaces. This makes those of `tokens` match
/// both again, in a pipeline whose normalizer marks spaces.
void restore_marked_runs(std::vector<AddedToken>& tokens);

}  // namespace cria::tokenizer
