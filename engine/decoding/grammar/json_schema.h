#pragma once

#include <string_view>

#include "engine/decoding/grammar/rules.h"

namespace cria::grammar {

/// Matches only JSON that passes the schema, though not every way of writing it. Throws
/// `chat::Error` for text that is not JSON.
Expression read_json_schema(Rules& rules, std::string_view text);

}  // namespace cria::grammar
