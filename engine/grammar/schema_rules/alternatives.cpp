#include "engine/grammar/schema_rules/alternatives.h"

#include <algorithm>
#include <deque>

#include "engine/grammar/schema_rules/negation.h"

namespace cria::grammar {
namespace {

/// How far a proof looks into the properties of properties.
constexpr int kDeepestProof = 4;
/// Each branch of a `oneOf` excludes every other, which is quadratic.
constexpr size_t kMaxExclusiveBranches = 256;
constexpr size_t kMaxCombinedBranches = 4;

bool is_conditional(const Choice& choice) { return choice.kind == Choice::Kind::conditional; }

/// Those that a value may have to pass, depending on the branch.
Schemas parts_of(const Choice& choice) {
  if (!is_conditional(choice)) {
    return choice.kind == Choice::Kind::any_of ? choice.owner->any_of : choice.owner->one_of;
  }
  const auto& [condition, then, otherwise] = choice.owner->conditionals[choice.index];
  Schemas parts{condition, then, otherwise};
  std::erase(parts, nullptr);
  return parts;
}

/// Each alternative repeats an object's keys, and from each key any later one may come next.
int64_t cost_of_copy(const Conjunction& all) {
  int64_t names = 0;
  for (const Schema* schema : all.schemas) names += std::ssize(schema->names);
  return 10 + names * names / 16;
}

bool has_number(const Conjunction& all) {
  const Bound* lowest = nullptr;
  const Bound* highest = nullptr;
  for (const Schema* schema : all.schemas) {
    for (const Bound& bound : schema->bounds) {
      const Bound*& strictest = bound.is_lower ? lowest : highest;
      if (strictest == nullptr || !bound.admits(strictest->value)) strictest = &bound;
    }
  }
  return lowest == nullptr || highest == nullptr ||
         (lowest->admits(highest->value) && highest->admits(lowest->value));
}

bool has_string(const Conjunction& all) {
  const auto is_avoided = [&](const Schema* schema) {
    return std::ranges::count(all.avoided_patterns, schema->pattern) > 0;
  };
  return !all.range(&Schema::length).is_empty() && std::ranges::none_of(all.schemas, is_avoided);
}

}  // namespace

bool Alternatives::is_settled(const Conjunction& all) {
  return all.listed() != nullptr || (all.choices.empty() && all.excluded.empty());
}

std::vector<Conjunction> Alternatives::of(Conjunction all) {
  all.takes_null = false;
  std::vector<Conjunction> settled;
  std::deque<Conjunction> pending;
  if (!is_empty(all)) pending.push_back(std::move(all));
  for (int room = allowance_.alternatives_per_value; !pending.empty(); pending.pop_front()) {
    Conjunction& next = pending.front();
    std::optional<std::vector<Conjunction>> parts;
    while (!parts && !is_settled(next)) parts = split(next, room);
    if (parts) {
      std::ranges::move(*parts, std::back_inserter(pending));
    } else {
      settled.push_back(std::move(next));
    }
  }
  return settled;
}

std::optional<std::vector<Conjunction>> Alternatives::split(Conjunction& all, int& room) {
  rules_.spend(all.weight());
  // The stated choices go first, then conditionals, and then exclusions, which by then have the
  // most to go on.
  auto found = std::ranges::find_if_not(all.choices, is_conditional);
  const bool is_stated = found != all.choices.end() && !all.stated;
  if (found == all.choices.end()) found = all.choices.begin();
  if (!is_stated && !all.stated) all.stated = all.schemas.size();

  std::optional<Choice> choice;
  const Schema* excluded = nullptr;
  if (found != all.choices.end()) {
    choice = *found;
    all.choices.erase(found);
  } else {
    excluded = all.excluded.back();
    all.excluded.pop_back();
  }
  const bool is_free = is_stated && (allowance_.multiplies_choices ||
                                     std::ranges::all_of(all.choices, is_conditional));
  if (is_free || Allowance::take(allowance_.splits, 1)) {
    std::vector<Conjunction> parts =
        choice ? branches(all, *choice) : failing(all, *excluded, rules_, conjunctions_, *this);
    std::erase_if(parts, [&](const Conjunction& part) { return is_empty(part); });
    const int added = is_free ? 0 : static_cast<int>(parts.size()) - 1;
    if (added <= 0 ||
        (added <= room && Allowance::take(allowance_.splits, added * cost_of_copy(all)))) {
      room -= added;
      return parts;
    }
  }
  if (choice) name_keys(all, *choice);
  return std::nullopt;
}

std::vector<Conjunction> Alternatives::branches(const Conjunction& all, const Choice& choice) {
  std::vector<Conjunction> found;
  const auto add_branch = [&](const Schema* part) -> Conjunction& {
    rules_.spend(4 * all.weight());
    conjunctions_.add(found.emplace_back(all), part);
    return found.back();
  };
  if (is_conditional(choice)) {
    const auto& [condition, then, otherwise] = choice.owner->conditionals[choice.index];
    conjunctions_.add(add_branch(condition), then);
    add_branch(otherwise).excluded.push_back(condition);
    return found;
  }
  const Schemas parts = parts_of(choice);
  const auto is_unevaluating = [](const Schema* one) { return one->unevaluated_properties; };
  if (choice.kind == Choice::Kind::any_of && std::ranges::any_of(all.schemas, is_unevaluating)) {
    // Which keys are allowed depends on every branch that passes.
    if (parts.size() > kMaxCombinedBranches) {
      for (const Schema* part : parts) name_keys(add_branch(part), choice);
      return found;
    }
    for (unsigned set = 1; set < 1U << parts.size(); ++set) {
      Conjunction& branch = add_branch(nullptr);
      for (size_t i = 0; i < parts.size(); ++i) {
        if ((set >> i & 1) != 0) conjunctions_.add(branch, parts[i]);
      }
    }
    return found;
  }
  const bool is_exclusive =
      choice.kind == Choice::Kind::one_of && parts.size() <= kMaxExclusiveBranches;
  for (size_t i = 0; i < parts.size(); ++i) {
    Conjunction& branch = add_branch(parts[i]);
    for (size_t j = 0; is_exclusive && j < parts.size(); ++j) {
      rules_.spend(2);
      if (j != i && (parts[j]->types & branch.types) != 0) branch.excluded.push_back(parts[j]);
    }
  }
  return found;
}

void Alternatives::name_keys(Conjunction& all, const Choice& choice) {
  if ((all.types & kObject) == 0) return;
  Schema naming{.constrained = kObject};
  for (const Schema* part : parts_of(choice)) {
    for (const Schema* schema : conjunctions_.family(*part)) {
      rules_.spend(1 + 20 * (schema->names.size() + schema->required.size()));
      naming.names.insert(naming.names.end(), schema->names.begin(), schema->names.end());
      naming.names.insert(naming.names.end(), schema->required.begin(), schema->required.end());
      if (schema->other_properties != nullptr || !schema->pattern_properties.empty() ||
          schema->unevaluated_properties != nullptr) {
        naming.other_properties = conjunctions_.anything();
      }
    }
  }
  const std::string identity = fmt::format("naming {} {} {}", fmt::ptr(choice.owner),
                                           static_cast<int>(choice.kind), choice.index);
  conjunctions_.add(all, conjunctions_.derive(identity, naming));
}

bool Alternatives::is_empty(const Conjunction& all) {
  rules_.spend(10 + 4 * all.schemas.size());
  if (all.takes_null) return false;
  if (const ValueList* list = all.listed()) {
    return std::ranges::none_of(list->values,
                                [&](JsonView value) { return conjunctions_.allows(all, value); });
  }
  const auto has = [&](Types types) { return (all.types & types) != 0; };
  const auto avoids = [&](const char* value) { return all.avoided_values.contains(value); };
  const bool has_value = (has(kBoolean) && !(avoids("true") && avoids("false"))) ||
                         (has(kNumber) && has_number(all)) || (has(kString) && has_string(all)) ||
                         (has(kArray) && !all.range(&Schema::item_count).is_empty()) ||
                         (has(kObject) && has_object(all));
  return !has_value;
}

bool Alternatives::has_object(const Conjunction& all) {
  std::set<std::string_view> required;
  for (const Schema* schema : all.schemas) {
    rules_.spend(20 * schema->required.size());
    required.insert(schema->required.begin(), schema->required.end());
  }
  const Range count = all.range(&Schema::property_count);
  if (count.is_empty() || std::ssize(required) > count.max) return false;
  if (depth_ >= kDeepestProof) return true;
  ++depth_;
  const bool lacks_one = std::ranges::any_of(required, [&](std::string_view name) {
    const Conjunction value = conjunctions_.property(all, conjunctions_.key(all, name));
    // One schema by itself is seldom a contradiction, and is found out when it is written.
    const auto asks = [](const Schema* part) { return part->constrained != 0 || part->listed; };
    return value.has_no_type() ||
           (std::ranges::count_if(value.schemas, asks) > 1 && is_empty(value));
  });
  --depth_;
  return !lacks_one;
}

bool Alternatives::has_no_alternative(const Conjunction& all) {
  if (is_empty(all)) return true;
  if (all.takes_null || depth_ >= kDeepestProof) return false;
  ++depth_;
  const bool has_none = of(all).empty();
  --depth_;
  return has_none;
}

}  // namespace cria::grammar
