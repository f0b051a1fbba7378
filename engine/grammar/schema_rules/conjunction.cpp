#include "engine/grammar/schema_rules/conjunction.h"

#include <algorithm>

#include "engine/base/quote.h"
#include "engine/grammar/schema/places.h"
#include "engine/grammar/validation/evaluation.h"

namespace cria::grammar {
namespace {

constexpr size_t kOperationsPerEvaluationStep = 3;

template <class T>
bool holds(const std::vector<T>& all, const T& wanted) {
  return std::ranges::find(all, wanted) != all.end();
}

}  // namespace

const ValueList* Conjunction::listed() const {
  for (const Schema* schema : schemas) {
    if (schema->listed != nullptr) return schema->listed;
  }
  return nullptr;
}

Range Conjunction::range(Range Schema::* member) const {
  Range common;
  for (const Schema* schema : schemas) {
    common = {std::max(common.min, (schema->*member).min),
              std::min(common.max, (schema->*member).max)};
  }
  return common;
}

size_t Conjunction::weight() const {
  size_t operations =
      30 + 2 * (schemas.size() + 3 * choices.size() + excluded.size() + avoided_patterns.size());
  for (const std::string& value : avoided_values) operations += 30 + value.size();
  return operations;
}

std::string describe(std::string_view kind, const Schemas& schemas) {
  const auto last = std::find_if(schemas.rbegin(), schemas.rend(),
                                 [](const Schema* schema) { return schema->place != nullptr; });
  if (last == schemas.rend()) return std::string(kind);
  return fmt::format("{} at {}", kind, (*last)->place->pointer());
}

void Conjunctions::add(Conjunction& all, const Schema* schema) {
  if (schema == nullptr) return;
  include(all, *schema);
  all.takes_null = all.takes_null && takes_null(*schema);
}

Conjunction Conjunctions::of(const Schemas& schemas) {
  Conjunction all;
  for (const Schema* schema : schemas) add(all, schema);
  return all;
}

Conjunction Conjunctions::objects_of(const Schema& root) {
  Conjunction object = of({&root});
  object.types &= kObject;
  object.takes_null = false;
  return object;
}

void Conjunctions::include(Conjunction& all, const Schema& schema) {
  rules_.spend(10 + all.schemas.size() / 4);
  if (holds(all.schemas, &schema)) return;
  rules_.spend(10 * schema.conditionals.size());
  all.schemas.push_back(&schema);
  all.types &= schema.types;
  if (!schema.any_of.empty()) all.choices.push_back({&schema, Choice::Kind::any_of});
  if (!schema.one_of.empty()) all.choices.push_back({&schema, Choice::Kind::one_of});
  for (size_t i = 0; i < schema.conditionals.size(); ++i) {
    all.choices.push_back({&schema, Choice::Kind::conditional, i});
  }
  if (schema.negated != nullptr) all.excluded.push_back(schema.negated);
  for (const Schema* part : schema.all_of) include(all, *part);
}

bool Conjunctions::takes_null(const Schema& schema) {
  const auto [found, is_new] = takes_null_.try_emplace(&schema);
  if (is_new) found->second = passes(schema, null_.root()).value_or(true);
  return found->second;
}

const Schema* Conjunctions::derive(std::string identity, const Schema& schema) {
  rules_.spend(50 + identity.size());
  const auto [found, is_new] = derived_.try_emplace(std::move(identity), schema);
  if (is_new) rules_.spend(sizeof(Schema));
  return &found->second;
}

const Schema* Conjunctions::opposite(const Schema* schema) {
  return derive(fmt::format("not {}", fmt::ptr(schema)), {.negated = schema});
}

const Schemas& Conjunctions::family(const Schema& schema) {
  Schemas& members = families_[&schema];
  if (!members.empty()) return members;
  members.push_back(&schema);
  std::set<const Schema*> seen{&schema};
  for (size_t i = 0; i < members.size(); ++i) {
    for (const Schema* part : members[i]->parts()) {
      rules_.spend(20);
      if (seen.insert(part).second) members.push_back(part);
    }
  }
  return members;
}

size_t Conjunctions::tuple_size(const Conjunction& all) {
  size_t size = 0;
  for (const Schema* schema : all.schemas) {
    size = std::max(size, schema->tuple.size());
    if (schema->unevaluated_items == nullptr) continue;
    for (const Schema* part : family(*schema)) size = std::max(size, part->tuple.size());
  }
  return size;
}

Conjunction Conjunctions::item(const Conjunction& all, size_t index) {
  Conjunction found;
  rules_.spend(all.schemas.size());
  for (const Schema* schema : all.schemas) {
    add(found, index < schema->tuple.size() ? schema->tuple[index] : schema->other_items);
    if (schema->unevaluated_items == nullptr) continue;
    const auto may_evaluate_it = [&](const Schema* part) {
      rules_.spend(1);
      return index < part->tuple.size() || part->other_items != nullptr ||
             part->contained != nullptr || (part != schema && part->unevaluated_items != nullptr);
    };
    if (std::ranges::none_of(family(*schema), may_evaluate_it)) {
      add(found, schema->unevaluated_items);
    }
  }
  return found;
}

Properties Conjunctions::properties(const Conjunction& all) {
  Properties found;
  const auto add_name = [&](std::string_view name) {
    rules_.spend(20 + name.size() / 8);
    if (found.named.insert(name).second) found.names.push_back(name);
  };
  for (const Schema* schema : all.schemas) std::ranges::for_each(schema->names, add_name);
  for (const Schema* schema : all.schemas) std::ranges::for_each(schema->required, add_name);

  std::set<std::string_view> stated_names;
  bool is_declared = false;
  for (size_t i = 0; i < all.schemas.size(); ++i) {
    const Schema& schema = *all.schemas[i];
    std::vector<std::string_view> written = schema.required;
    if (schema.discriminator && found.named.contains(*schema.discriminator)) {
      written.push_back(*schema.discriminator);
    }
    found.always_written.insert(written.begin(), written.end());
    if (i < all.stated.value_or(SIZE_MAX)) {
      stated_names.insert(written.begin(), written.end());
      is_declared |= schema.declares_properties;
    }
    found.is_open |= schema.other_properties != nullptr || schema.unevaluated_properties != nullptr;
    for (const auto& [pattern, value] : schema.pattern_properties) {
      rules_.spend(2 + found.patterns.size() / 4);
      if (!holds(found.patterns, pattern)) found.patterns.push_back(pattern);
    }
  }
  found.is_open |= !is_declared || all.range(&Schema::property_count).min > std::ssize(found.names);
  for (size_t i = 0; i < found.names.size(); ++i) {
    if (stated_names.contains(found.names[i])) found.leading = i + 1;
  }
  return found;
}

bool Conjunctions::may_evaluate(const Schema& schema, const Key& key) {
  return std::ranges::any_of(family(schema), [&](const Schema* part) {
    rules_.spend(10 + part->pattern_properties.size() * (1 + key.unmatched.size() / 4));
    const auto may_match = [&](const auto& entry) { return !holds(key.unmatched, entry.first); };
    return (key.name && part->properties.contains(*key.name)) ||
           std::ranges::any_of(part->pattern_properties, may_match) ||
           part->other_properties != nullptr ||
           (part != &schema && part->unevaluated_properties != nullptr);
  });
}

Schemas Conjunctions::applying(const Schema& schema, const Key& key) {
  Schemas found;
  rules_.spend(10 + schema.pattern_properties.size() *
                        (1 + (key.matched.size() + key.unmatched.size()) / 4));
  const auto named = key.name ? schema.properties.find(*key.name) : schema.properties.end();
  bool is_other = named == schema.properties.end();
  if (!is_other) found.push_back(named->second);
  for (const auto& [pattern, value] : schema.pattern_properties) {
    if (holds(key.matched, pattern)) found.push_back(value);
    is_other = is_other && holds(key.unmatched, pattern);
  }
  if (is_other && schema.other_properties != nullptr) found.push_back(schema.other_properties);
  if (schema.unevaluated_properties != nullptr && !may_evaluate(schema, key)) {
    found.push_back(schema.unevaluated_properties);
  }
  return found;
}

Conjunction Conjunctions::property(const Conjunction& all, const Key& key) {
  Conjunction found;
  for (const Schema* schema : all.schemas) {
    for (const Schema* part : applying(*schema, key)) add(found, part);
    if (key.name && schema->keys != nullptr && passes(*schema->keys, *key.name) == false) {
      return {.takes_null = false, .types = 0};
    }
  }
  return found;
}

Key Conjunctions::key(const Conjunction& all, std::string_view name) {
  Key found{name};
  rules_.spend(all.schemas.size());
  for (const Schema* schema : all.schemas) {
    for (const auto& [pattern, value] : schema->pattern_properties) {
      (is_found(*pattern, name) ? found.matched : found.unmatched).push_back(pattern);
    }
  }
  return found;
}

bool Conjunctions::is_found(const Pattern& pattern, std::string_view text) {
  const std::optional<bool> found = passes({.constrained = kString, .pattern = &pattern}, text);
  if (!found) refuse("the pattern {} takes too long on {}", quote(pattern.text), quote(text));
  return *found;
}

bool Conjunctions::allows(const Conjunction& all, JsonView value) {
  const Types type = type_of(value);
  rules_.spend(4);
  if ((type & all.types) == 0) return false;
  if (!all.avoided_values.empty() && all.avoided_values.contains(fingerprint(value))) return false;
  const auto fails = [&](const Schema* schema) { return passes(*schema, value) == false; };
  const auto meets = [&](const Schema* schema) { return passes(*schema, value) == true; };
  const auto matches = [&](const Pattern* pattern) {
    return type == kString && is_found(*pattern, value.as<std::string_view>());
  };
  return std::ranges::none_of(all.schemas, fails) &&
         std::ranges::none_of(all.choices, fails, &Choice::owner) &&
         std::ranges::none_of(all.excluded, meets) &&
         std::ranges::none_of(all.avoided_patterns, matches);
}

std::optional<bool> Conjunctions::passes(const Schema& schema, JsonView value) {
  Evaluation evaluation({.ignores_spelling = true});
  const std::optional<bool> verdict = evaluation.passes(schema, value);
  rules_.spend(kOperationsPerEvaluationStep * (2 + evaluation.operations()));
  return verdict;
}

std::optional<bool> Conjunctions::passes(const Schema& schema, std::string_view text) {
  Evaluation evaluation({});
  const std::optional<bool> verdict = evaluation.passes(schema, text);
  rules_.spend(text.size() + kOperationsPerEvaluationStep * evaluation.operations());
  return verdict;
}

}  // namespace cria::grammar
