#include "engine/grammar/schema_rules/writer.h"

#include <algorithm>

namespace cria::grammar {
namespace {

/// Drops the schemas that only lead to others, so that all ways to a definition share a rule.
void keep_those_that_ask(Conjunction& all) {
  const auto only_leads = [&](const Schema* schema) {
    return (schema->constrained & all.types) == 0 && schema->listed == nullptr;
  };
  if (all.stated) {
    *all.stated -=
        std::count_if(all.schemas.begin(), all.schemas.begin() + *all.stated, only_leads);
  }
  std::erase_if(all.schemas, only_leads);
  if (all.stated == all.schemas.size() || (all.types & kObject) == 0) all.stated.reset();
}

}  // namespace

RuleWriter::RuleWriter(Rules& rules, const Allowance& allowance, bool integers_have_exponents,
                       chat::CallSyntax calls)
    : rules_(rules),
      calls_(std::move(calls)),
      allowance_(allowance),
      conjunctions_(rules),
      alternatives_(rules, conjunctions_, allowance_),
      layout_(rules),
      numbers_(rules, allowance_, integers_have_exponents),
      strings_(rules, allowance_,
               is_quoted() ? std::optional(RawQuotes{calls_.quote, calls_.quote}) : std::nullopt) {
  if (calls_.parameters)
    raw_strings_.emplace(rules, allowance_, RawQuotes{.after = calls_.parameters->after_value});
}

Expression RuleWriter::write_all(const Schema& root) {
  return complete(refer_to(conjunctions_.of({&root})));
}

Expression RuleWriter::complete(Expression whole) {
  for (; !pending_.empty(); pending_.pop_front()) {
    const auto& [next, reference] = *pending_.front();
    Expression body = write(next);
    if (next.takes_null) body = rules_.choice({write_constant("null", is_quoted()), body});
    rules_.rule_of(reference).body = body;
  }
  return whole;
}

Expression RuleWriter::refer_to(Conjunction all) {
  rules_.spend(2 * all.weight());
  const Schemas schemas = all.schemas;
  keep_those_that_ask(all);
  const auto [found, is_new] = known_.try_emplace(std::move(all));
  if (is_new) {
    std::string name = describe("the schema", schemas);
    rules_.spend(200 + 4 * name.size());
    found->second = rules_.declare({std::move(name)});
    pending_.push_back(&*found);
  }
  return found->second;
}

Expression RuleWriter::write(const Conjunction& all) {
  if (all.listed() != nullptr) return rules_.choice(write_literals(listed_values(all)));
  std::vector<Expression> kinds;
  if (!Alternatives::is_settled(all)) {
    for (Conjunction& one : alternatives_.of(all)) kinds.push_back(refer_to(std::move(one)));
    return rules_.choice(std::move(kinds));
  }
  const Types types = all.types;
  add_booleans(all, is_quoted(), kinds);
  if ((types & kNumber) != 0) kinds.push_back(numbers_.allowed_by(all));
  if ((types & kString) != 0) kinds.push_back(strings_.allowed_by(all));
  if ((types & kArray) != 0) kinds.push_back(layout_.array(write_items(all)));
  if ((types & kObject) != 0) kinds.push_back(write_object(all));
  return rules_.choice(std::move(kinds));
}

void RuleWriter::add_booleans(const Conjunction& all, bool allows_python,
                              std::vector<Expression>& kinds) {
  for (const char* boolean : {"true", "false"}) {
    if ((all.types & kBoolean) == 0 || all.avoided_values.contains(boolean)) continue;
    kinds.push_back(write_constant(boolean, allows_python));
  }
}

std::vector<JsonView> RuleWriter::listed_values(const Conjunction& all) {
  std::vector<JsonView> values = all.listed()->values;
  std::erase_if(values, [&](JsonView value) { return !conjunctions_.allows(all, value); });
  return values;
}

std::vector<Expression> RuleWriter::write_literals(const std::vector<JsonView>& values) {
  // Beside 1.5, a model that writes "1." may mean 1.0.
  const bool has_fraction = std::ranges::count(values, kFraction, type_of) > 0;
  std::vector<Expression> literals;
  literals.reserve(values.size());
  for (const JsonView value : values) literals.push_back(write_literal(value, has_fraction));
  return literals;
}

Expression RuleWriter::write_literal(JsonView value, bool is_beside_fractions) {
  const Types type = type_of(value);
  if (type == kString) return strings_.literal(value.as<std::string_view>());
  if ((type & kNumber) != 0) {
    const Number number(value);
    return numbers_.literal(number, !number.digits.empty() && !is_beside_fractions);
  }
  std::vector<Expression> parts;
  const auto append = [&](Expression element) {
    if (!parts.empty()) parts.push_back(layout_.comma());
    parts.push_back(element);
  };
  if (type == kArray) {
    for (const JsonView item : value.items()) append(layout_.item(write_literal(item)));
    return layout_.array(rules_.sequence(std::move(parts)));
  }
  if (type != kObject) return rules_.text(value.text());
  for (const auto& [key, item] : value.members()) {
    append(layout_.member(write_key(key, {}), write_literal(item)));
  }
  return layout_.object(rules_.sequence(std::move(parts)));
}

}  // namespace cria::grammar
