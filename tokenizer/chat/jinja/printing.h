#pragma once

#include <optional>

#include "tokenizer/chat/jinja/call.h"
#include "tokenizer/chat/jinja/value.h"

namespace cria::chat {

/// The options of Python's `json.dumps`.
struct JsonStyle {
  std::optional<Text> indent;
  Text comma{", "};
  Text colon{": "};
  bool ensure_ascii = false;
  bool sort_keys = false;
};

/// Appends Python's `str(value)`.
void print(const Value& value, Text& out, Budget& budget);
Text to_text(const Value& value, Budget& budget);
/// Escapes the text of a value for HTML, unless it is markup already.
Text to_markup(const Value& value, Budget& budget);
Text to_json(const Value& value, const JsonStyle& style, Budget& budget);

/// Python's `pattern % values`, for `%s` and `%d`.
Text format_percent(const Text& pattern, const Items& values, Budget& budget);
/// Python's `str.format`, for `{}`, `{0}` and `{name}`.
Text format_braces(const Call& call);

}  // namespace cria::chat
