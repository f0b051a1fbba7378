#pragma once

// JSON in the form that valijson checks correctly.

#include <nlohmann/json.hpp>

#include <optional>
#include <string>
#include <string_view>

#include "tokenizer/chat/jinja/value.h"

namespace cria::grammar {

/// Swaps NUL, at which valijson would end a key, with a byte that UTF-8 lacks. The documents below
/// have their keys so.
std::string swap_nul(std::string_view key);

nlohmann::json to_document(const chat::Value& value);

/// Nothing if it is not JSON, has a number beyond a double, or repeats a key.
std::optional<nlohmann::json> read_document(std::string_view text);

}  // namespace cria::grammar
