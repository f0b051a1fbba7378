#pragma once

// What applies to one value, and from that what applies to each of its parts.

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "engine/grammar/schema/schema.h"

namespace cria::grammar {

using Patterns = std::vector<const Pattern*>;

/// An `anyOf`, a `oneOf` or a conditional.
struct Choice {
  enum class Kind : uint8_t { any_of, one_of, conditional };

  const Schema* owner;
  Kind kind;
  size_t index = 0;  ///< Among the owner's conditionals.

  auto operator<=>(const Choice&) const = default;
};

/// All that is asked of one value.
struct Conjunction {
  Schemas schemas;  ///< With their `all_of` followed.
  /// How many of those are stated, if the rest only follow from a condition or an exclusion. Only
  /// the stated ones decide whether and where an object has keys that no schema names.
  std::optional<size_t> stated;
  std::vector<Choice> choices;  ///< Those of which no branch has been taken yet.
  Schemas excluded;             ///< Those that it must fail, in a way that is not chosen yet.
  Patterns avoided_patterns;
  std::set<std::string> avoided_values;  ///< As fingerprints.
  /// Null is decided apart from the other types, since `nullable` overrides every other keyword.
  bool takes_null = true;
  Types types = kAnyType & ~kNull;

  auto operator<=>(const Conjunction&) const = default;

  [[nodiscard]] bool has_no_type() const { return types == 0 && !takes_null; }
  /// The first list of `enum` or `const`, or null.
  [[nodiscard]] const ValueList* listed() const;
  /// The counts that every schema allows.
  [[nodiscard]] Range range(Range Schema::* member) const;
  /// The operations that copying or comparing it takes.
  [[nodiscard]] size_t weight() const;
};

/// For messages: `kind`, such as "the string", at the last of `schemas` that is in the document.
std::string describe(std::string_view kind, const Schemas& schemas);

/// Which keys an object is written with.
struct Properties {
  std::vector<std::string_view> names;  ///< The declared ones in order, then other required ones.
  std::set<std::string_view> named;     ///< The same names, for looking up.
  /// The required ones, and a discriminator: Pydantic leaves that out of `required` if it has a
  /// default, yet needs it written.
  std::set<std::string_view> always_written;
  /// Other keys stand only after this many of `names`, which end with the last that is stated to be
  /// required. A model might otherwise never write that one.
  size_t leading = 0;
  Patterns patterns;
  bool is_open = false;  ///< Whether it gets keys that have neither a name nor a pattern.
};

/// One key, or a class of them.
struct Key {
  std::optional<std::string_view> name;  ///< Nothing for keys that no schema names.
  Patterns matched;
  Patterns unmatched;
};

/// Makes conjunctions, and charges `rules` for it.
class Conjunctions {
 public:
  explicit Conjunctions(Rules& rules) : rules_(rules) {}

  /// A null pointer adds nothing.
  void add(Conjunction& all, const Schema* schema);
  Conjunction of(const Schemas& schemas);
  /// The objects that pass `root`, as a tool's arguments must be.
  Conjunction objects_of(const Schema& root);
  /// Keeps a schema that is not in the document. Equal `identity` gives the first such schema back,
  /// so that conjunctions with it compare equal.
  const Schema* derive(std::string identity, const Schema& schema);
  const Schema* anything() { return derive("anything", {}); }
  const Schema* opposite(const Schema* schema);

  /// How many items at the start may each have schemas of their own.
  size_t tuple_size(const Conjunction& all);
  Conjunction item(const Conjunction& all, size_t index);

  Properties properties(const Conjunction& all);
  /// What a property's value must pass under one schema, or under all.
  Schemas applying(const Schema& schema, const Key& key);
  Conjunction property(const Conjunction& all, const Key& key);
  /// The key `name`, tried against the patterns in `all`.
  Key key(const Conjunction& all, std::string_view name);
  bool is_found(const Pattern& pattern, std::string_view text);

  /// Whether a value that is not null passes. `all` has that value in a list.
  bool allows(const Conjunction& all, JsonView value);
  /// Nothing if that takes too long to decide.
  std::optional<bool> passes(const Schema& schema, std::string_view text);

  /// `schema`, and those that may apply to the same value through it, however deep.
  const Schemas& family(const Schema& schema);

 private:
  std::optional<bool> passes(const Schema& schema, JsonView value);
  void include(Conjunction& all, const Schema& schema);
  bool takes_null(const Schema& schema);
  bool may_evaluate(const Schema& schema, const Key& key);

  Rules& rules_;
  JsonDocument null_{"null", ErrorCode::internal};
  std::map<std::string, Schema> derived_;
  std::map<const Schema*, bool> takes_null_;
  std::map<const Schema*, Schemas> families_;
};

}  // namespace cria::grammar
