#pragma once

#include <optional>
#include <string_view>

#include "engine/grammar/automata/rules.h"

namespace cria::grammar {

enum class RegexUse {
  whole_text,
  /// JSON Schema's `pattern`: found anywhere unless anchored, in a string with JSON's escapes.
  json_pattern,
  raw_pattern,  ///< The same, in a string with no escapes.
};

struct Regex {
  Expression expression;
  /// Bounds on the characters in a match. Neither goes above `kUnbounded`.
  int shortest = 0;
  int longest = 0;
  /// If the regex only repeats one class, as `^[a-z]+$` does, that class.
  std::optional<Expression> repeated;
};

Regex read_regex(Rules& rules, std::string_view text, RegexUse use = RegexUse::whole_text);

}  // namespace cria::grammar
