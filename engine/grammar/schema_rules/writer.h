#pragma once

#include <deque>
#include <functional>
#include <map>
#include <vector>

#include "engine/grammar/schema_rules/alternatives.h"
#include "engine/grammar/schema_rules/key_types.h"
#include "engine/grammar/schema_rules/layout.h"
#include "engine/grammar/schema_rules/numbers.h"
#include "engine/grammar/schema_rules/strings.h"
#include "tokenizer/chat/reply_syntax.h"

namespace cria::grammar {

/// Writes a rule for each conjunction that a schema leads to. Arrays, objects and the arguments of
/// calls have a source file each.
class RuleWriter {
 public:
  /// Before draft 6, `1e3` is no integer. `calls` has the notation, which by default is JSON.
  RuleWriter(Rules& rules, const Allowance& allowance, bool integers_have_exponents,
             chat::CallSyntax calls);

  /// Matches the JSON that passes `root`, but with fixed white space and order of properties, and
  /// with no keys that the schema does not ask for. It also matches some that fails.
  Expression write_all(const Schema& root);

  /// Likewise, what follows a tool's name in a call of it.
  Expression write_arguments(const Schema& root, KeyTypes& key_types);

  [[nodiscard]] bool has_skipped_a_pattern() const {
    return strings_.has_skipped_a_pattern() || raw_strings_ || is_quoted();
  }

 private:
  using Known = std::map<Conjunction, Expression>;
  /// `keys` is what is asked of a key that has no `name`.
  using WriteMember = std::function<Expression(std::optional<std::string_view> name,
                                               const Conjunction& keys, const Conjunction& value)>;

  /// Whether values have bare keys and raw strings at every level.
  [[nodiscard]] bool is_quoted() const { return !calls_.quote.empty(); }

  /// Writes the bodies of the rules that `whole` refers to, and returns it.
  Expression complete(Expression whole);
  /// A rule, whose body is written later.
  Expression refer_to(Conjunction all);
  /// The values other than null.
  Expression write(const Conjunction& all);
  void add_booleans(const Conjunction& all, bool allows_python, std::vector<Expression>& kinds);
  std::vector<JsonView> listed_values(const Conjunction& all);
  std::vector<Expression> write_literals(const std::vector<JsonView>& values);
  Expression write_literal(JsonView value, bool is_beside_fractions = false);

  Expression write_items(const Conjunction& all);
  /// All the values of `item`, if there are at most `limit`.
  std::optional<std::vector<JsonView>> few_values(const Conjunction& item, size_t limit);
  Expression write_unique_items(const std::vector<Expression>& literals, Range count);

  Expression write_object(const Conjunction& all);
  Expression write_key(std::optional<std::string_view> name, const Conjunction& keys);
  Expression write_members(const Conjunction& all, Joints joints, const WriteMember& write_member);
  /// One member whose key has no name in `properties`, if there can be any.
  std::optional<Expression> write_other_member(const Conjunction& all, const Properties& properties,
                                               const WriteMember& write_member);

  Expression write_parameter(const Conjunction& value, Types& types);
  Expression write_bare_key(std::optional<std::string_view> name, const Conjunction& keys);
  Expression write_constant(std::string_view json, bool allows_python);

  Rules& rules_;
  const chat::CallSyntax calls_;
  Allowance allowance_;
  Conjunctions conjunctions_;
  Alternatives alternatives_;
  Layout layout_;
  JsonNumbers numbers_;
  Strings strings_;
  std::optional<Strings> raw_strings_;  // those that are a whole parameter
  std::map<Conjunction, Expression> bare_keys_;
  Known known_;
  /// Rules with no body yet. The outer ones go first, and so get the allowance first.
  std::deque<const Known::value_type*> pending_;
};

}  // namespace cria::grammar
