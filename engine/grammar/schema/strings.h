#pragma once

#include <map>
#include <set>
#include <span>
#include <string>

#include "engine/grammar/schema/document.h"

namespace cria::grammar {

/// The JSON strings that schemas allow, with their quotes. Equal constraints share one rule.
class JsonStrings {
 public:
  explicit JsonStrings(Rules& rules);

  /// Leaves to the validator the lengths of a format that are too costly to count.
  Expression allowed_by(const Conjunction& all);
  Expression literal(std::string_view text);
  /// Any string but `names`. Once excluding names has cost too much, any string at all.
  Expression other_than(std::span<const std::string_view> names);

 private:
  /// The contents of a string that meets every `pattern` and `format`, and these lengths.
  Expression matching(const Conjunction& all, int shortest, int longest);
  /// The rest of a string, which starts with none of `excluded`.
  Expression rest_avoiding(const std::set<char32_t>& excluded);

  Rules& rules_;
  Expression character_;  // in any of its spellings
  Expression quote_;
  Expression rest_;  // any characters, and the closing quote
  std::map<std::string, Expression> by_constraints_;
  std::map<std::set<char32_t>, Expression> by_excluded_;
  size_t excluded_bytes_ = 0;
};

}  // namespace cria::grammar
