#pragma once

// A JSON Schema document: its references, its keywords, and what its parts exclude.

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/json.h"
#include "engine/grammar/rules.h"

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

/// A place in the document, which is usually a schema.
struct Schema {
  JsonView value;
  const Schema* parent;
  std::string step;

  [[nodiscard]] std::optional<JsonView> find(std::string_view keyword) const;
  [[nodiscard]] bool has(std::string_view keyword) const { return find(keyword).has_value(); }
  /// The values under `keyword`, which is `enum` or `const` and is present.
  [[nodiscard]] std::vector<JsonView> listed_values(std::string_view keyword) const;
  [[nodiscard]] bool is_nullable() const;
  /// Its JSON pointer, in quotes.
  [[nodiscard]] std::string pointer() const;
  [[noreturn]] void fail(std::string_view keyword, std::string_view problem) const;
};

struct KeywordTypes {
  Types passing = kAnyType;  ///< By `type`.
  Types constrained = 0;     ///< Those that a keyword such as `minLength` is about.
};

/// Refuses a schema with a keyword that is malformed or would not be enforced.
KeywordTypes check_keywords(const Schema& schema);
/// Refuses a schema with a keyword about any of `types`, since it stands beside `neighbour`.
void refuse_keywords_about(const Schema& schema, Types types, std::string_view neighbour);

struct Properties {
  std::vector<std::string_view> names;  ///< The declared ones in order, then other required ones.
  std::set<std::string_view> named;     ///< The same.
  std::set<std::string_view> required;
  std::set<std::string_view> discriminators;

  /// Pydantic needs a discriminator even if it has a default, and so is not required.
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
  Types constrained = 0;

  auto operator<=>(const Conjunction&) const = default;

  /// The first schema with the keyword, or null.
  [[nodiscard]] const Schema* with(std::string_view keyword) const;
  /// The strictest value of a keyword such as `minItems` or `maxLength`.
  [[nodiscard]] int count(std::string_view keyword) const;
  /// With no `type`, the types that the other keywords are about.
  [[nodiscard]] Types intended_types() const;
  /// The types of which every value passes, as far as a quick look shows.
  [[nodiscard]] Types free_types() const;
  [[nodiscard]] Properties properties(Rules& rules) const;
};

class SchemaDocument {
 public:
  SchemaDocument(Rules& rules, std::string_view text);

  [[nodiscard]] const Schema& root() const { return schemas_.front(); }

  /// Checks `schema` first. Null adds nothing.
  void add(Conjunction& all, const Schema* schema);
  /// `all` with each branch of its last choice, and without null.
  std::vector<Conjunction> branches(Conjunction all);
  Conjunction property(const Conjunction& all, std::string_view name);
  Conjunction item(const Conjunction& all, size_t index);
  /// For a keyword whose value is one schema.
  Conjunction under(const Conjunction& all, std::string_view keyword);
  /// The values that `enum`, `const` and `type` leave, unless there is no such list.
  std::optional<std::vector<JsonView>> values(const Conjunction& all);

  /// True only if no value of `written` can pass `other`, among those that have an intended type
  /// and no keys but the named ones. The validator catches the others.
  bool excludes(const Conjunction& written, const Conjunction& other, int depth = 0);

  /// Every schema that has been added to some conjunction, or applies with one that has.
  [[nodiscard]] std::vector<const Schema*> checked() const;
  [[nodiscard]] Types passing_types(const Schema& checked_schema) const;
  /// A member of an object or an item of an array, or null.
  const Schema* child(const Schema& parent, std::string_view step);
  /// For a keyword whose value is a list of schemas.
  std::vector<const Schema*> parts(const Schema& schema, std::string_view keyword);
  const Schema& resolve(const Schema& referrer);

 private:
  struct Summary {
    KeywordTypes types;
    bool takes_null = false;
    std::optional<int> height;  // of the schemas that apply with it; unset while they are checked
  };

  /// As `add`, for a schema whose say on null has been counted in that of another.
  void include(Conjunction& all, const Schema* schema);
  /// The schemas that apply with `schema` must have been checked.
  bool takes_null(const Schema& schema);
  /// Returns its height.
  int check(const Schema& schema, int depth);
  bool is_among(const std::optional<std::vector<JsonView>>& values, JsonView value);

  Rules& rules_;
  JsonDocument document_;
  std::deque<Schema> schemas_;
  std::map<const boost::json::value*, const Schema*> by_value_;
  std::map<const Schema*, Summary> summaries_;
};

}  // namespace cria::grammar
