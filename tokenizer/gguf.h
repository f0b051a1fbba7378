#pragma once

#include <cstdint>
#include <vector>

#include "engine/base/gguf.h"
#include "tokenizer/text_model.h"

namespace cria {

/// Reads the tokenizer and the chat template of a GGUF file, which the result does not refer to.
/// Throws `Error` for a bad tokenizer. A template that is absent or broken fails only when it is
/// rendered. A `replacement` stands in for it.
TextModel read_text_model(const GgufFile& file, std::string_view replacement = {});

/// The ids that end a reply, in order. A file states one, and the others are known by their
/// spelling. Empty if it has no vocabulary.
std::vector<int32_t> read_stop_tokens(const GgufFile& file);

}  // namespace cria
