#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "engine/grammar/schema_rules/allowance.h"
#include "engine/grammar/schema_rules/conjunction.h"
#include "engine/grammar/syntax/regex.h"

namespace cria::grammar {

/// What stands around a string that has no escapes. The string ends at the first `after`, whether
/// or not that has its white space.
struct RawQuotes {
  std::string before;
  std::string after;
};

/// The strings that schemas allow, with their quotes. Equal constraints share one rule.
class Strings {
 public:
  /// They are JSON's unless they are `raw`.
  Strings(Rules& rules, Allowance& allowance, std::optional<RawQuotes> raw = {});

  /// Leaves to the validator what is too costly to count or to compare, and a pattern that
  /// `read_regex` refuses.
  Expression allowed_by(const Conjunction& all);
  Expression literal(std::string_view text);

  [[nodiscard]] bool has_skipped_a_pattern() const { return has_skipped_a_pattern_; }

 private:
  struct Constraints {
    Patterns patterns;
    Patterns avoided_patterns;
    std::vector<std::string> avoided_texts;
    int shortest;
    int longest;

    [[nodiscard]] bool allows_any_text_but_those_avoided() const {
      return patterns.empty() && avoided_patterns.empty() && shortest == 0 && longest == kUnbounded;
    }

    auto operator<=>(const Constraints&) const = default;
  };

  struct ReadPattern {
    std::optional<Regex> regex;
    bool matches_all = false;
  };

  const ReadPattern& read(const Pattern& pattern);
  Expression shared_rule(const Constraints& wanted, std::string name);
  Expression spell(std::string_view text);
  Expression raw_meeting(const Constraints& constraints);
  /// A string's contents.
  Expression meeting(const Constraints& constraints);
  Expression with_length(const Regex& regex, int shortest, int longest);
  /// Matches all that `expression` does and more, with fewer states: each part that has several
  /// of free text becomes any run of its characters.
  Expression loosen(Expression expression);
  /// About how many states of its automaton take most letters.
  int64_t free_text_in(Expression expression);
  /// Any string but `texts`, in a form that shares its states of free text with other such rules.
  /// Nothing once that has cost too much.
  std::optional<Expression> other_than(const std::vector<std::string>& texts);
  /// The rest of a string, which starts with none of `excluded`.
  Expression rest_avoiding(const std::set<char32_t>& excluded);

  Rules& rules_;
  Allowance& allowance_;
  std::optional<RawQuotes> raw_;
  Expression character_;          // in any of its spellings
  Expression pattern_character_;  // in those that a pattern has
  Expression quote_;
  Expression rest_;  // any characters, and the closing quote
  std::map<const Pattern*, ReadPattern> patterns_;
  std::map<Constraints, Expression> by_constraints_;
  std::map<std::set<char32_t>, Expression> by_excluded_;
  size_t excluded_bytes_ = 0;
  bool has_skipped_a_pattern_ = false;
};

}  // namespace cria::grammar
