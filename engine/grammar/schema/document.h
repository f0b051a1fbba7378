#pragma once

// A JSON Schema document: its references, its keywords, and the schemas that apply to each value.

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/json.h"
#include "engine/grammar/automata/rules.h"

namespace cria::grammar {

constexpr size_t kMaxSchemaDepth = 80;

/// A set of JSON's types. A "number" is an integer or a fraction.
using Types = unsigned;
constexpr Types kNull = 1, kBoolean = 2, kInteger = 4, kFraction = 8, kString = 16, kArray = 32,
                kObject = 64, kAnyType = 127;
constexpr Types kNumber = kInteger | kFraction;

/// As in JSON Schema, 1.0 is an integer.
Types type_of(JsonView value);
/// Whether it was written as an integer, and fits int64. Other numbers are compared as doubles.
bool is_int64(JsonView value);

/// A value in the document: a schema, or an object or array on the way to one.
struct Schema {
  JsonView value;
  const Schema* parent;
  std::string key;  ///< Its key or index in the parent.

  [[nodiscard]] std::optional<JsonView> find(std::string_view keyword) const;
  [[nodiscard]] bool has(std::string_view keyword) const { return find(keyword).has_value(); }
  /// The values under `keyword`, which is `enum` or `const` and is present.
  [[nodiscard]] std::vector<JsonView> enumerated_values(std::string_view keyword) const;
  [[nodiscard]] bool is_nullable() const;
  /// Its JSON pointer, in quotes.
  [[nodiscard]] std::string pointer() const;
  [[noreturn]] void fail(std::string_view keyword, std::string_view problem) const;
};

struct KeywordTypes {
  Types passing = kAnyType;  ///< Those that `type` allows.
  Types constrained = 0;     ///< Those that a keyword such as `minLength` is about.
};

/// Refuses a schema with a keyword that is malformed or would not be enforced.
KeywordTypes check_keywords(const Schema& schema);
/// Refuses a schema with a keyword about any of `types`, since it stands beside `neighbour`.
void refuse_keywords_about(const Schema& schema, Types types, std::string_view neighbour);

struct Properties {
  std::vector<std::string_view> names;  ///< The declared ones in order, then other required ones.
  std::set<std::string_view> named;     ///< The same names, for looking up.
  std::set<std::string_view> required;
  std::set<std::string_view> discriminators;

  /// Pydantic leaves a discriminator out of `required` if it has a default, yet needs it written.
  [[nodiscard]] bool is_always_written(std::string_view name) const {
    return required.contains(name) || discriminators.contains(name);
  }
};

/// Schemas that all apply to one value, with their `$ref` and `allOf` followed.
struct Conjunction {
  std::vector<const Schema*> schemas;
  /// Each `anyOf` or `oneOf` of which no branch has been taken yet.
  std::vector<std::pair<const Schema*, std::string_view>> choices;
  /// Null is decided apart from the other types, since `nullable` overrides every other keyword.
  bool takes_null = true;
  Types types = kAnyType & ~kNull;
  Types constrained = 0;  ///< As in `KeywordTypes`.

  auto operator<=>(const Conjunction&) const = default;

  /// The first schema with the keyword, or null.
  [[nodiscard]] const Schema* with(std::string_view keyword) const;
  /// The strictest value of a keyword such as `minItems` or `maxLength`.
  [[nodiscard]] int count(std::string_view keyword) const;
  /// `types`, narrowed to those that the keywords are about if no schema has a `type`.
  [[nodiscard]] Types intended_types() const;
  /// Types of which every value passes. It may miss some.
  [[nodiscard]] Types free_types() const;
  [[nodiscard]] Properties properties(Rules& rules) const;
};

class SchemaDocument {
 public:
  SchemaDocument(Rules& rules, std::string_view text);

  [[nodiscard]] const Schema& root() const { return schemas_.front(); }

  /// Checks the keywords of `schema`, and adds it to `all`. A null pointer adds nothing.
  void add(Conjunction& all, const Schema* schema);
  /// One conjunction for each branch of the last choice in `all`. None of them takes null.
  std::vector<Conjunction> branches(Conjunction all);
  /// What applies to one member, or one item, of a value that `all` applies to.
  Conjunction property(const Conjunction& all, std::string_view name);
  Conjunction item(const Conjunction& all, size_t index);
  /// The schemas that those in `all` hold under `keyword`, such as `propertyNames`.
  Conjunction under(const Conjunction& all, std::string_view keyword);
  /// The values that `enum`, `const` and `type` all allow. Nothing without `enum` or `const`.
  std::optional<std::vector<JsonView>> values(const Conjunction& all);

  /// Tries to prove that no value that passes `written` can also pass `other`. The proof covers
  /// only values of an intended type with no keys but the named ones; the validator checks the
  /// rest.
  bool excludes(const Conjunction& written, const Conjunction& other, int depth = 0);

  /// Every schema that has been added to some conjunction, or applies with one that has.
  [[nodiscard]] std::vector<const Schema*> checked() const;
  [[nodiscard]] Types passing_types(const Schema& checked_schema) const;
  /// A member of an object or an item of an array, or null.
  const Schema* child(const Schema& parent, std::string_view key);
  /// The schemas in the array under `keyword`, such as `anyOf`.
  std::vector<const Schema*> parts(const Schema& schema, std::string_view keyword);
  /// The schema that the `$ref` of `referrer` points to.
  const Schema& resolve(const Schema& referrer);

 private:
  struct Summary {
    KeywordTypes types;
    bool takes_null = false;
    /// The longest chain of `$ref`, `allOf`, `anyOf` and `oneOf` that starts here. It is unset
    /// while those are being checked, which reveals a cycle.
    std::optional<int> height;
  };

  /// As `add`, but leaves `takes_null` alone: the schema that leads here has already decided it.
  void include(Conjunction& all, const Schema* schema);
  /// The schemas that apply with `schema` must have been checked.
  bool takes_null(const Schema& schema);
  /// Fills the summaries of `schema` and of those that apply with it, and returns its height.
  int check(const Schema& schema, int depth);
  bool is_among(const std::optional<std::vector<JsonView>>& values, JsonView value);

  Rules& rules_;
  JsonDocument document_;
  std::deque<Schema> schemas_;
  std::map<const boost::json::value*, const Schema*> by_value_;
  std::map<const Schema*, Summary> summaries_;
};

}  // namespace cria::grammar
