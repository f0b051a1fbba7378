// The values of `enum` and `const`, and whether any value can pass two schemas.

#include <algorithm>

#include "engine/grammar/schema/document.h"

namespace cria::grammar {
namespace {

/// As JSON Schema compares: 1 equals 1.0, but not true.
bool are_equal(JsonView a, JsonView b, Rules& rules) {
  const Types type = type_of(a);
  rules.spend(2 + (type == kString ? a.as<std::string_view>().size() / 32 : 0));
  if (type != type_of(b)) return false;
  if (type == kString) return a.as<std::string_view>() == b.as<std::string_view>();
  if (type == kArray) {
    if (a.size() != b.size()) return false;
    for (size_t i = 0; i < a.size(); ++i) {
      if (!are_equal(a.item(i), b.item(i), rules)) return false;
    }
    return true;
  }
  if (type == kObject) {
    if (a.size() != b.size()) return false;
    rules.spend(a.size() / 4);  // for listing the members
    return std::ranges::all_of(a.members(), [&](const auto& entry) {
      const auto other = b.find_including_null(entry.first);
      return other && are_equal(entry.second, *other, rules);
    });
  }
  if (type == kBoolean) return a.as<bool>() == b.as<bool>();
  return type == kNull || (is_int64(a) && is_int64(b) ? a.as<int64_t>() == b.as<int64_t>()
                                                      : a.as<double>() == b.as<double>());
}

}  // namespace

std::optional<std::vector<JsonView>> SchemaDocument::values(const Conjunction& all) {
  std::optional<std::vector<JsonView>> left;
  for (const Schema* schema : all.schemas) {
    for (const std::string_view keyword : {"const", "enum"}) {
      if (!schema->has(keyword)) continue;
      std::vector<JsonView> kept;
      for (JsonView value : schema->enumerated_values(keyword)) {
        if ((type_of(value) & all.types) != 0 && is_among(left, value)) kept.push_back(value);
      }
      left = std::move(kept);
    }
  }
  return left;
}

bool SchemaDocument::is_among(const std::optional<std::vector<JsonView>>& values, JsonView value) {
  rules_.spend(4);
  return !values || std::ranges::any_of(
                        *values, [&](JsonView other) { return are_equal(other, value, rules_); });
}

bool SchemaDocument::excludes(const Conjunction& written, const Conjunction& other, int depth) {
  constexpr int kDeepestProof = 4;
  rules_.spend(30 * (1 + written.schemas.size()));
  if (written.takes_null && other.takes_null) return false;
  if ((written.types & other.types) == 0) return true;
  if (depth > kDeepestProof) return false;
  if (!written.choices.empty()) {
    return std::ranges::all_of(branches(written), [&](const Conjunction& branch) {
      return excludes(branch, other, depth + 1);
    });
  }
  if (!other.choices.empty()) {
    return std::ranges::all_of(branches(other), [&](const Conjunction& branch) {
      return excludes(written, branch, depth + 1);
    });
  }
  const auto passing = values(other);
  if (const auto enumerated = values(written)) {
    return std::ranges::none_of(*enumerated, [&](JsonView value) {
      return (type_of(value) & other.types) != 0 && is_among(passing, value);
    });
  }
  Types common = passing ? 0 : other.types;
  for (size_t i = 0; passing && i < passing->size(); ++i) common |= type_of((*passing)[i]);
  common &= written.intended_types();
  if (common != kObject) return common == 0;

  const Properties ours = written.properties(rules_);
  const Properties theirs = other.properties(rules_);

  const auto is_never_written = [&](std::string_view name) {
    return !ours.names.empty() && !ours.named.contains(name);
  };
  const auto tells_apart = [&](std::string_view name) {
    return ours.is_always_written(name) &&
           excludes(property(written, name), property(other, name), depth + 1);
  };
  return std::ranges::any_of(theirs.required, is_never_written) ||
         std::ranges::any_of(ours.names, tells_apart);
}

}  // namespace cria::grammar
