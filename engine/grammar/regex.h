#pragma once

#include <optional>
#include <string_view>

#include "engine/grammar/rules.h"

namespace cria::grammar {

enum class RegexUse {
  whole_text,
  /// JSON Schema's `pattern`: found anywhere unless anchored, in a string that is written escaped.
  json_pattern,
};

struct Regex {
  Expression expression;
  /// No match has fewer or more characters. `kUnbounded` is the most for either.
  int shortest = 0;
  int longest = 0;
  /// If the regex is just a run of one class, that class.
  std::optional<Expression> repeated;
};

Regex read_regex(Rules& rules, std::string_view text, RegexUse use = RegexUse::whole_text);

}  // namespace cria::grammar
