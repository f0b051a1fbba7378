#pragma once

#include <optional>
#include <string>

#include "tokenizer/json_file.h"
#include "tokenizer/json_tokenizer.h"

namespace cria::tokenizer {

/// Names the component, if any, that marks a tokenizer.json as converted from sentencepiece.
/// read_pipeline() cannot read those.
std::optional<std::string> find_sentencepiece_component(JsonValue root);

/// Throws LoadError.
Pipeline read_pipeline(JsonValue root);

}  // namespace cria::tokenizer
