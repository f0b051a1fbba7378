#include "engine/grammar/validation/evaluation.h"

#include <algorithm>

#include "engine/base/json_writer.h"
#include "engine/base/utf8.h"

namespace cria::grammar {
namespace {

/// Ends an evaluation. Neither answer would be safe, since `not` and `oneOf` turn it round.
struct Undecided {};

/// Counts one level of recursion while it lives.
class Level {
 public:
  explicit Level(size_t& nesting) : nesting_(nesting) {
    if (nesting_ == Evaluation::kMaxNesting) throw Undecided();
    ++nesting_;
  }
  Level(const Level&) = delete;
  Level& operator=(const Level&) = delete;
  ~Level() { --nesting_; }

 private:
  size_t& nesting_;
};

/// The items of an array, or the values of an object.
std::vector<JsonView> contents_of(JsonView value) {
  if (value.is(JsonView::Kind::array)) return value.items();
  std::vector<JsonView> values;
  for (const auto& member : value.members()) values.push_back(member.second);
  return values;
}

}  // namespace

std::optional<bool> Evaluation::passes(const Schema& schema, JsonView value) {
  try {
    return check(schema, value);
  } catch (const Undecided&) {
    return std::nullopt;
  }
}

std::optional<bool> Evaluation::passes(const Schema& schema, std::string_view text) {
  return passes(schema, as_value(text));
}

size_t Evaluation::operations() const {
  return allowed(kMaxOperations) - operations_left_ + allowed(kMaxPatternOperations) -
         pattern_operations_left_;
}

bool Evaluation::check(const Schema& schema, JsonView value) {
  spend(1);
  const Level level(nesting_);
  if (!schema.is_referred_to) return check_keywords(schema, value);
  spend(4);
  const std::pair key(&schema, &value.raw());
  if (const auto known = verdicts_.find(key); known != verdicts_.end()) return known->second;
  const bool verdict = check_keywords(schema, value);
  return verdicts_[key] = verdict;
}

bool Evaluation::check_keywords(const Schema& schema, JsonView value) {
  const Types type = type_of(value);
  if (type == kNull && schema.is_nullable) return true;
  if ((type & schema.types) == 0) return false;
  if (schema.listed != nullptr && !schema.listed->fingerprints.contains(fingerprint_of(value))) {
    return false;
  }
  if ((type & kNumber) != 0 && !check_number(schema, value)) return false;
  switch (type & schema.constrained) {
    case kString:
      return check_string(schema, value.as<std::string_view>()) && check_parts(schema, value);
    case kArray:
      return check_array(schema, value) && check_parts(schema, value) &&
             (schema.unevaluated_items == nullptr ||
              check_unevaluated(schema, *schema.unevaluated_items, value));
    case kObject:
      return check_object(schema, value) && check_parts(schema, value) &&
             (schema.unevaluated_properties == nullptr ||
              check_unevaluated(schema, *schema.unevaluated_properties, value));
    default:
      return check_parts(schema, value);
  }
}

bool Evaluation::check_number(const Schema& schema, JsonView value) {
  const Number number(value);
  spend(2 + value.long_number().size() / 8);
  if (schema.has_plain_integers && number.digits.empty() && !options_.ignores_spelling)
    return false;
  return (!schema.divisor || number.is_multiple_of(*schema.divisor)) &&
         std::ranges::all_of(schema.bounds,
                             [&](const Bound& bound) { return bound.admits(number); });
}

bool Evaluation::check_string(const Schema& schema, std::string_view text) {
  spend(text.size() / 32);
  return schema.length.holds(count_characters(text)) &&
         (schema.pattern == nullptr || is_found(*schema.pattern, text)) &&
         (schema.format == nullptr ||
          (schema.format->fits(text) && is_found(*schema.format_pattern, text)));
}

bool Evaluation::check_array(const Schema& schema, JsonView array) {
  if (!schema.item_count.holds(array.size())) return false;
  spend(array.size() / 4);
  size_t contained = 0;
  std::set<std::string> seen;
  for (size_t i = 0; i < array.size(); ++i) {
    const JsonView item = array.item(i);
    const Schema* own = i < schema.tuple.size() ? schema.tuple[i] : schema.other_items;
    if (own != nullptr && !check(*own, item)) return false;
    if (schema.has_unique_items && !seen.insert(fingerprint_of(item)).second) return false;
    if (schema.contained != nullptr && check(*schema.contained, item)) ++contained;
  }
  return schema.contained == nullptr || schema.contained_count.holds(contained);
}

bool Evaluation::check_object(const Schema& schema, JsonView object) {
  if (!schema.property_count.holds(object.size())) return false;
  for (const std::string_view name : schema.required) {
    spend(1 + name.size() / 32);
    if (!object.find_including_null(name)) return false;
  }
  spend(object.size());
  for (const auto& [key, value] : object.members()) {
    spend(key.size() / 32);
    if (schema.keys != nullptr && !check(*schema.keys, as_value(key))) return false;
    const auto named = schema.properties.find(key);
    bool is_other = named == schema.properties.end();
    if (!is_other && !check(*named->second, value)) return false;
    for (const auto& [pattern, property] : schema.pattern_properties) {
      if (!is_found(*pattern, key)) continue;
      is_other = false;
      if (!check(*property, value)) return false;
    }
    if (is_other && schema.other_properties != nullptr && !check(*schema.other_properties, value)) {
      return false;
    }
  }
  return true;
}

bool Evaluation::check_parts(const Schema& schema, JsonView value) {
  for (const Schema* part : schema.all_of) {
    if (!check(*part, value)) return false;
  }
  const auto has_passing = [&](const Schemas& parts, bool only_one) {
    int passed = 0;
    for (const Schema* part : parts) {
      if (check(*part, value) && ++passed == (only_one ? 2 : 1)) break;
    }
    return parts.empty() || passed == 1;
  };
  if (!has_passing(schema.any_of, false) || !has_passing(schema.one_of, true)) return false;
  for (const auto& [condition, then, otherwise] : schema.conditionals) {
    const Schema* taken = check(*condition, value) ? then : otherwise;
    if (taken != nullptr && !check(*taken, value)) return false;
  }
  return schema.negated == nullptr || !check(*schema.negated, value);
}

bool Evaluation::check_unevaluated(const Schema& schema, const Schema& rest, JsonView value) {
  Evaluated evaluated{std::vector<bool>(value.size())};
  mark_evaluated(schema, value, evaluated);
  const std::vector<JsonView> contents = contents_of(value);
  for (size_t i = 0; i < contents.size(); ++i) {
    if (!evaluated.marks[i] && !check(rest, contents[i])) return false;
  }
  return true;
}

/// `value` passes `schema`, so only the parts that it may fail need to be checked.
void Evaluation::mark_evaluated(const Schema& schema, JsonView value, Evaluated& evaluated) {
  if (!evaluated.visited.insert(&schema).second) return;
  spend(4 + value.size());
  const Level level(nesting_);
  const bool is_inner = evaluated.visited.size() > 1;
  std::vector<bool>& marks = evaluated.marks;
  if (value.is(JsonView::Kind::array)) {
    const bool takes_all =
        schema.other_items != nullptr || (is_inner && schema.unevaluated_items != nullptr);
    for (size_t i = 0; i < marks.size(); ++i) {
      marks[i] = marks[i] || takes_all || i < schema.tuple.size() ||
                 (schema.contained != nullptr && check(*schema.contained, value.item(i)));
    }
  } else {
    const bool takes_all = schema.other_properties != nullptr ||
                           (is_inner && schema.unevaluated_properties != nullptr);
    const auto members = value.members();
    for (size_t i = 0; i < marks.size(); ++i) {
      const std::string_view key = members[i].first;
      marks[i] = marks[i] || takes_all || schema.properties.contains(key) ||
                 std::ranges::any_of(schema.pattern_properties, [&](const auto& entry) {
                   return is_found(*entry.first, key);
                 });
    }
  }
  for (const Schema* part : schema.all_of) mark_evaluated(*part, value, evaluated);
  for (const Schemas* parts : {&schema.any_of, &schema.one_of}) {
    for (const Schema* part : *parts) {
      if (check(*part, value)) mark_evaluated(*part, value, evaluated);
    }
  }
  for (const auto& [condition, then, otherwise] : schema.conditionals) {
    const bool holds = check(*condition, value);
    if (holds) mark_evaluated(*condition, value, evaluated);
    if (const Schema* taken = holds ? then : otherwise) mark_evaluated(*taken, value, evaluated);
  }
}

bool Evaluation::is_found(const Pattern& pattern, std::string_view text) {
  const std::optional<bool> found = pattern.search.is_found_in(text, pattern_operations_left_);
  if (!found && !options_.trusts_masks) throw Undecided();
  return found.value_or(true);
}

std::string Evaluation::fingerprint_of(JsonView value) {
  spend_on(value);
  std::string print = fingerprint(value);
  spend(print.size() / 32);
  return print;
}

void Evaluation::spend_on(JsonView value) {
  spend(4);
  const Level level(nesting_);
  if ((type_of(value) & (kArray | kObject)) == 0) return;
  for (const JsonView part : contents_of(value)) spend_on(part);
}

JsonView Evaluation::as_value(std::string_view text) {
  auto found = strings_.find(text);
  if (found == strings_.end()) {
    constexpr int kOperationsPerDocument = 100;  // for its memory
    operations_left_ -= kOperationsPerDocument;
    found =
        strings_.emplace(text, JsonDocument(write_json_string(text), ErrorCode::internal)).first;
  }
  return found->second.root();
}

void Evaluation::spend(size_t operations) {
  operations_left_ -= static_cast<int64_t>(operations);
  if (operations_left_ < 0) throw Undecided();
}

}  // namespace cria::grammar
