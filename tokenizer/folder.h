#pragma once

#include <filesystem>

#include "tokenizer/text_model.h"

namespace cria {

/// Reads the tokenizer and the chat template of a Hugging Face checkpoint. Throws `Error` for a bad
/// tokenizer. A template that is absent or broken fails only when it is rendered. A `replacement`
/// stands in for it.
TextModel read_text_model(const std::filesystem::path& folder, std::string_view replacement = {});

}  // namespace cria
