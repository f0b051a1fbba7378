#pragma once

// What a JSON Schema asks of a value, in one form for every draft and with references followed.

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/grammar/schema/formats.h"
#include "engine/grammar/schema/pattern_search.h"
#include "engine/grammar/schema/values.h"

namespace cria::grammar {

struct Place;
struct Schema;
using Schemas = std::vector<const Schema*>;

/// A document has one for each different regex.
struct Pattern {
  std::string text;
  PatternSearch search;
};

struct Bound {
  Number value;
  bool is_lower;
  bool is_exclusive;

  [[nodiscard]] bool admits(const Number& number) const {
    const auto order = number <=> value;
    return order == 0 ? !is_exclusive : (order > 0) == is_lower;
  }
};

/// How many characters, items or properties. Both ends are included.
struct Range {
  int min = 0;
  int max = kUnbounded;

  [[nodiscard]] bool holds(size_t count) const {
    return count >= static_cast<size_t>(min) && count <= static_cast<size_t>(max);
  }
  [[nodiscard]] bool is_empty() const { return min > max; }
};

/// From `if`, or from a dependency, whose condition is that an object has some key.
struct Conditional {
  const Schema* condition;
  const Schema* then;       ///< May be null.
  const Schema* otherwise;  ///< Likewise.
};

/// A null pointer is an absent keyword.
struct Schema {
  const Place* place = nullptr;  ///< For messages. Null if it is not in a document.
  bool is_referred_to = false;

  Types types = kAnyType;
  Types constrained = 0;            ///< The types that a keyword such as `minLength` is about.
  bool is_nullable = false;         ///< Null passes whatever else it asks.
  bool has_plain_integers = false;  ///< It takes integers, but before draft 6: not 1.0 or 1e3.
  const ValueList* listed = nullptr;

  std::vector<Bound> bounds;
  std::optional<Number> divisor;

  Range length;
  const Pattern* pattern = nullptr;
  const Format* format = nullptr;
  const Pattern* format_pattern = nullptr;  ///< Comes with `format`.

  Range item_count;
  Schemas tuple;
  const Schema* other_items = nullptr;  ///< For those after the tuple.
  const Schema* unevaluated_items = nullptr;
  const Schema* contained = nullptr;
  Range contained_count{.min = 1};
  bool has_unique_items = false;

  Range property_count;
  bool declares_properties = false;     ///< It has `properties`, which may be empty.
  std::vector<std::string_view> names;  ///< The keys of `properties`, in order.
  std::map<std::string_view, const Schema*> properties;
  std::vector<std::pair<const Pattern*, const Schema*>> pattern_properties;
  const Schema* other_properties = nullptr;
  const Schema* unevaluated_properties = nullptr;
  const Schema* keys = nullptr;
  std::vector<std::string_view> required;
  std::optional<std::string_view> discriminator;

  Schemas all_of;  ///< The targets of its references come first.
  Schemas any_of;
  Schemas one_of;
  const Schema* negated = nullptr;
  std::vector<Conditional> conditionals;

  /// Those that may apply to the same value, apart from `negated`.
  [[nodiscard]] Schemas parts() const {
    Schemas all = all_of;
    all.insert(all.end(), any_of.begin(), any_of.end());
    all.insert(all.end(), one_of.begin(), one_of.end());
    for (const auto& [condition, then, otherwise] : conditionals) {
      all.insert(all.end(), {condition, then, otherwise});
    }
    std::erase(all, nullptr);
    return all;
  }
};

}  // namespace cria::grammar
