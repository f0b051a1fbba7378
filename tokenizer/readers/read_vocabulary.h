#pragma once

// Reads the parts of tokenizer.json that define tokens: "model" and "added_tokens".

#include <vector>

#include "tokenizer/algorithms/added_tokens.h"
#include "tokenizer/algorithms/bpe.h"
#include "tokenizer/readers/files.h"

namespace cria::tokenizer {

/// Its ids are distinct, and not much higher than their count, so a table by id is affordable.
Vocabulary read_vocabulary(JsonView model);

Bpe read_bpe(JsonView model, Vocabulary vocabulary);

/// Reads `special`, `lstrip` and the like. A token that is special already stays so.
void read_token_flags(JsonView entry, AddedToken& token);

std::vector<AddedToken> read_added_tokens(JsonView root, const Vocabulary& vocabulary);

}  // namespace cria::tokenizer
