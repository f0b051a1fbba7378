// The arguments of a call, in the notations that are not JSON.

#include "engine/grammar/schema_rules/writer.h"
#include "engine/grammar/syntax/reply_rules.h"

namespace cria::grammar {

Expression RuleWriter::write_arguments(const Schema& root, KeyTypes& key_types) {
  Conjunction object = conjunctions_.objects_of(root);
  const Expression after_name = spell_with_ids(rules_, calls_.after_name);
  if (!calls_.parameters) return complete(rules_.sequence({after_name, refer_to(object)}));
  const Joints joints{.first = after_name,
                      .next = rules_.text(calls_.parameters->next),
                      .none = spell_with_ids(rules_, calls_.parameters->none)};
  const WriteMember parameter = [&](std::optional<std::string_view> name, const Conjunction& keys,
                                    const Conjunction& value) {
    Types& types = name ? key_types.named[std::string(*name)] : key_types.others;
    return rules_.sequence({write_bare_key(name, keys), write_parameter(value, types)});
  };
  std::vector<Expression> forms;
  for (const Conjunction& one : alternatives_.of(std::move(object))) {
    forms.push_back(write_members(one, joints, parameter));
  }
  return complete(rules_.choice(std::move(forms)));
}

/// Adds the types that the value may have to `types`.
Expression RuleWriter::write_parameter(const Conjunction& value, Types& types) {
  std::vector<Expression> strings;
  std::vector<Expression> others;
  if (value.takes_null) {
    types |= kNull;
    others.push_back(write_constant("null", /*allows_python=*/true));
  }
  for (Conjunction& one : alternatives_.of(value)) {
    if (one.listed() != nullptr) {
      for (const JsonView listed : listed_values(one)) {
        const Types type = type_of(listed);
        types |= type;
        if (type == kString) {
          strings.push_back(raw_strings_->literal(listed.as<std::string_view>()));
        } else {
          others.push_back(type == kBoolean ? write_constant(listed.text(), /*allows_python=*/true)
                                            : write_literal(listed));
        }
      }
      continue;
    }
    types |= one.types;
    if ((one.types & kString) != 0) strings.push_back(raw_strings_->allowed_by(one));
    add_booleans(one, /*allows_python=*/true, others);
    one.types &= ~(kString | kBoolean);
    if (one.types != 0) others.push_back(refer_to(std::move(one)));
  }
  const chat::ParameterSyntax& syntax = *calls_.parameters;
  return rules_.choice(
      {rules_.sequence({rules_.text(syntax.before_string), rules_.choice(std::move(strings))}),
       rules_.sequence({rules_.text(syntax.before_other), rules_.choice(std::move(others)),
                        rules_.text(syntax.after_value)})});
}

/// A key that has no name is a word, so that a reader can tell where it ends.
Expression RuleWriter::write_bare_key(std::optional<std::string_view> name,
                                      const Conjunction& keys) {
  if (name) return rules_.text(std::string(*name));
  const auto [found, is_new] = bare_keys_.try_emplace(keys);
  if (!is_new) return found->second;
  std::vector<Expression> names;
  if (keys.listed() != nullptr) {
    for (const JsonView listed : listed_values(keys))
      names.push_back(rules_.text(listed.as<std::string>()));
    return found->second = rules_.choice(std::move(names));
  }

  Characters punctuation{{0, ' '}};
  for (const char mark : std::string_view(R"(",:<=>[]{})")) punctuation.emplace_back(mark, mark);
  Expression word = rules_.repeat(rules_.characters(complement(punctuation)), 1, kUnbounded);
  for (const Schema* schema : keys.schemas) {
    if (schema->pattern == nullptr) continue;
    try {
      word = rules_.both(
          word, read_regex(rules_, schema->pattern->text, RegexUse::raw_pattern).expression);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is left to the validator
    }
  }
  int64_t bytes = 0;
  for (const std::string& value : keys.avoided_values) {
    if (!value.starts_with(kStringMark)) continue;
    names.push_back(rules_.text(value.substr(1)));
    bytes += std::ssize(value);
  }
  if (!names.empty() && Allowance::take(allowance_.free_text, bytes)) {
    word = rules_.except(word, rules_.choice(std::move(names)));
  }
  return found->second = rules_.declare({"a key", word, /*is_shared=*/true});
}

Expression RuleWriter::write_constant(std::string_view json, bool allows_python) {
  std::vector<Expression> spellings{rules_.text(std::string(json))};
  for (const auto& [constant, python] : chat::kPythonConstants) {
    if (allows_python && constant == json) spellings.push_back(rules_.text(std::string(python)));
  }
  return rules_.choice(std::move(spellings));
}

}  // namespace cria::grammar
