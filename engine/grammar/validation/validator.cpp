// The one file that sees valijson. Its schema is built here, since valijson's reader knows nothing
// after draft 7 and ignores what stands beside a `$ref`. Our own checks replace those that it gets
// wrong: it compares integers as doubles, takes 1e3 for no integer, ends a string at NUL, overflows
// the stack in std::regex, and can take exponential time over references.

#include "engine/grammar/validation/validator.h"

#include <valijson/adapters/boost_json_adapter.hpp>
#include <valijson/validator.hpp>

#include <algorithm>
#include <cmath>
#include <functional>
#include <mutex>

#include "engine/base/utf8.h"
#include "engine/grammar/schema/formats.h"
#include "engine/grammar/schema/numbers.h"
#include "engine/grammar/validation/pattern_search.h"
#include "engine/grammar/validation/valijson_input.h"

namespace cria::grammar {
namespace {

namespace vj = valijson::constraints;
using Json = boost::json::value;
using Adapter = valijson::adapters::BoostJsonAdapter;
using Target = valijson::adapters::Adapter;
using Subschema = const valijson::Subschema*;
using Path = std::vector<std::string>;  // "<root>", then keys and indices
using Test = std::function<bool(const Target&, const Path&)>;

// The whole batch waits while a value is checked, so the work is limited.
constexpr int64_t kMaxOperations = 2'000'000;
constexpr int64_t kMaxPatternOperations = 5'000'000;
constexpr uintptr_t kMaxStackBytes = 1 << 20;

/// Makes valijson call one of our own checks.
class TestConstraint final : public vj::PolyConstraint {
 public:
  explicit TestConstraint(const Test& test) : test_(test) {}

  bool validate(const Target& target, const Path& path,
                valijson::ValidationResults*) const override {
    return test_(target, path);
  }

 private:
  Constraint* cloneInto(void* place) const override { return new (place) TestConstraint(test_); }
  [[nodiscard]] size_t sizeOf() const override { return sizeof(TestConstraint); }

  const Test& test_;
};

bool is_within(const Target& number, const Bound& bound) {
  // These hold every int64 and every double exactly.
  using Exact = long double;
  const Exact value = number.isInteger() ? Exact(number.getInteger()) : number.getDouble();
  const Exact limit = bound.value.exact ? Exact(*bound.value.exact) : bound.value.nearest;
  return value == limit ? !bound.is_exclusive : (value > limit) == bound.is_lower;
}

uintptr_t stack_position() { return reinterpret_cast<uintptr_t>(__builtin_frame_address(0)); }

}  // namespace

/// The budgets and remembered verdicts while one value is checked.
struct ValidationRun {
  uintptr_t stack_start = 0;
  int64_t operations_left = kMaxOperations;
  int64_t pattern_operations_left = kMaxPatternOperations;
  /// Numbers the parts of the value, by their parent and key or index. The whole is 0.
  std::map<std::pair<int, std::string>, int> places;
  int place = 0;     ///< The part that valijson is checking, where its paths start.
  size_t depth = 0;  ///< How deep that part is in the whole value.
  std::map<std::pair<int, Subschema>, bool> verdicts;

  /// False, from then on, once the operations or the stack have run out.
  bool spend(int64_t operations, const Path& path) {
    // Comparing with a value of `enum` or `const` may look this much deeper, and must not reach the
    // levels that `read_for_valijson` has dropped.
    const bool is_too_deep = depth + path.size() + kMaxSchemaDepth > kKeptDepth ||
                             stack_start - stack_position() > kMaxStackBytes;
    operations_left = is_too_deep ? -1 : operations_left - operations;
    return operations_left >= 0;
  }

  /// Checks a part of the value against a schema once, however many references lead there.
  bool passes(Subschema schema, const Adapter& target, const Path& path) {
    constexpr int kOperationsPerLookup = 4;
    if (!spend(kOperationsPerLookup * std::ssize(path), path)) return false;
    int here = place;
    for (size_t i = 1; i < path.size(); ++i) {
      here = places.try_emplace({here, path[i]}, places.size() + 1).first->second;
    }
    const auto [verdict, is_new] = verdicts.try_emplace({here, schema});
    if (is_new) {
      const int outer = std::exchange(place, here);
      depth += path.size() - 1;
      verdict->second = valijson::Validator().validate(*schema, target, nullptr);
      depth -= path.size() - 1;
      place = outer;
    }
    return verdict->second;
  }
};

class Validator::Checker {
 public:
  Checker(Rules& rules, SchemaDocument& document) {
    const std::vector<const Schema*> schemas = document.checked();
    for (const Schema* schema : schemas) subschemas_[schema] = owner_.createSubschema();
    for (const Schema* schema : schemas) {
      target_ = subschemas_[schema];
      add_cost(*schema);
      if (schema->is_nullable()) allow_null();
      add_types(document.passing_types(*schema));
      add_enumerated_values(*schema);
      add_number_keywords(*schema);
      add_string_keywords(*schema, rules);
      add_array_keywords(*schema, document);
      add_object_keywords(*schema, document);
      add_combinations(*schema, document);
    }
    root_ = subschemas_[&document.root()];
    subschemas_.clear();
  }

  bool passes(std::string_view json) {
    const std::optional<Json> value = read_for_valijson(json);
    if (!value) return false;
    const std::scoped_lock lock(mutex_);
    run_ = {.stack_start = stack_position()};
    const bool is_valid =
        run_.passes(root_, Adapter(*value), {"<root>"}) && run_.operations_left >= 0;
    run_ = {};
    return is_valid;
  }

 private:
  /// A schema that is absent, or that no value reaches, asks nothing.
  Subschema link(const Schema* schema) const {
    const auto found = subschemas_.find(schema);
    return found != subschemas_.end() ? found->second : owner_.emptySubschema();
  }

  void add(const vj::Constraint& constraint) {
    owner_.addConstraintToSubschema(constraint, target_);
  }
  void add_test(Test test) { add(TestConstraint(tests_.emplace_back(std::move(test)))); }

  /// Charges for each value that is checked against `schema`.
  void add_cost(const Schema& schema) {
    int64_t operations = 1;
    if (const auto names = schema.find("properties")) operations += names->size() / 2;
    if (const auto names = schema.find("required")) operations += names->size() / 2;
    if (const auto values = schema.find("enum")) operations += values->size() / 8;
    add_test([this, operations](const Target&, const Path& path) {
      return run_.spend(operations, path);
    });
  }

  /// Lets null pass, and holds other values to the keywords that are added after this.
  void allow_null() {
    vj::AnyOfConstraint either;
    const Subschema null = owner_.createSubschema();
    const Subschema others = owner_.createSubschema();
    either.addSubschema(null);
    either.addSubschema(others);
    add(either);
    target_ = null;
    add_types(kNull);
    target_ = others;
  }

  void add_types(Types types) {
    using Type = vj::TypeConstraint;
    if (types == kAnyType) return;
    Type named;
    for (const auto& [ours, theirs] : {std::pair{kNull, Type::kNull},
                                       {kBoolean, Type::kBoolean},
                                       {kNumber, Type::kNumber},
                                       {kString, Type::kString},
                                       {kArray, Type::kArray},
                                       {kObject, Type::kObject}}) {
      if ((types & ours) != 0) named.addNamedType(theirs);
    }
    add(named);
    if ((types & kNumber) != kInteger) return;
    add_test([](const Target& value, const Path&) {
      return !value.isDouble() || value.getDouble() == std::trunc(value.getDouble());
    });
  }

  void add_enumerated_values(const Schema& schema) {
    for (const std::string_view keyword : {"const", "enum"}) {
      if (!schema.has(keyword)) continue;
      vj::EnumConstraint enumerated;
      for (JsonView value : schema.enumerated_values(keyword)) {
        enumerated.addValue(Adapter(to_valijson(value)));
      }
      add(enumerated);
    }
  }

  void add_number_keywords(const Schema& schema) {
    for (const Bound& bound : bounds_of(schema)) {
      add_test([bound](const Target& value, const Path&) {
        return !value.isNumber() || is_within(value, bound);
      });
    }
  }

  void add_string_test(std::function<bool(const std::string&)> test) {
    add_test([this, test = std::move(test)](const Target& value, const Path& path) {
      if (!value.isString()) return true;
      const std::string text = swap_nul(value.getString());
      return run_.spend(std::ssize(text) / 64, path) && test(text);
    });
  }

  void add_pattern(const std::string& pattern, Rules& rules) {
    const PatternSearch& search = searches_.try_emplace(pattern, pattern, rules).first->second;
    // If the search takes too long, trust the masks, which enforce patterns exactly.
    add_string_test([this, &search](const std::string& text) {
      return search.is_found_in(text, run_.pattern_operations_left).value_or(true);
    });
  }

  void add_string_keywords(const Schema& schema, Rules& rules) {
    for (const std::string_view keyword : {"minLength", "maxLength"}) {
      const auto limit = schema.find(keyword);
      if (!limit) continue;
      add_string_test(
          [is_lower = keyword == "minLength", limit = limit->as<double>()](const auto& text) {
            const auto length = std::ssize(text) - std::ranges::count_if(text, is_continuation);
            return is_lower ? static_cast<double>(length) >= limit
                            : static_cast<double>(length) <= limit;
          });
    }
    if (const auto pattern = schema.find("pattern")) {
      add_pattern(std::string(pattern->as<std::string_view>()), rules);
    }
    const auto name = schema.find("format");
    const auto format = name ? find_format(name->as<std::string_view>()) : std::nullopt;
    if (!format || format->pattern.empty()) return;
    add_string_test(format->fits);
    add_pattern("^(" + format->pattern + ")\\z", rules);
  }

  void add_array_keywords(const Schema& schema, SchemaDocument& document) {
    const auto count = [](JsonView limit) {
      return static_cast<uint64_t>(std::min<double>(limit.as<double>(), kUnbounded));
    };
    if (const auto limit = schema.find("minItems")) {
      vj::MinItemsConstraint fewest;
      fewest.setMinItems(count(*limit));
      add(fewest);
    }
    if (const auto limit = schema.find("maxItems")) {
      vj::MaxItemsConstraint most;
      most.setMaxItems(count(*limit));
      add(most);
    }
    const auto items = schema.find("items");
    if (!items && !schema.has("prefixItems")) return;
    // Before draft 2020-12, a tuple was an array in `items`.
    const bool is_old_tuple = items && items->is(JsonView::Kind::array);
    vj::LinearItemsConstraint tuple;
    for (const Schema* item : document.parts(schema, is_old_tuple ? "items" : "prefixItems")) {
      tuple.addItemSubschema(link(item));
    }
    tuple.setAdditionalItemsSubschema(
        link(document.child(schema, is_old_tuple ? "additionalItems" : "items")));
    add(tuple);
  }

  void add_object_keywords(const Schema& schema, SchemaDocument& document) {
    if (const auto names = schema.find("required")) {
      vj::RequiredConstraint required;
      for (JsonView name : names->items()) {
        required.addRequiredProperty(swap_nul(name.as<std::string_view>()));
      }
      add(required);
    }
    const Schema* named = document.child(schema, "properties");
    const Schema* others = document.child(schema, "additionalProperties");
    if (named != nullptr || others != nullptr) {
      vj::PropertiesConstraint properties;
      if (named != nullptr) {
        for (const auto& [name, value] : named->value.members()) {
          properties.addPropertySubschema(swap_nul(name), link(document.child(*named, name)));
        }
      }
      properties.setAdditionalPropertiesSubschema(link(others));
      add(properties);
    }
    if (const Schema* names = document.child(schema, "propertyNames")) {
      add_test([this, names = link(names)](const Target& value, const Path& path) {
        return !value.isObject() || value.applyToObject([&](const std::string& key, const Target&) {
          Path to_key = path;
          to_key.push_back("key " + key);
          return run_.passes(names, Adapter(Json(key)), to_key);
        });
      });
    }
  }

  template <class Combination>
  void add_combination(const std::vector<const Schema*>& parts) {
    Combination combination;
    for (const Schema* part : parts) combination.addSubschema(link(part));
    if (!parts.empty()) add(combination);
  }

  void add_combinations(const Schema& schema, SchemaDocument& document) {
    add_combination<vj::AllOfConstraint>(document.parts(schema, "allOf"));
    add_combination<vj::AnyOfConstraint>(document.parts(schema, "anyOf"));
    add_combination<vj::OneOfConstraint>(document.parts(schema, "oneOf"));
    if (!schema.has("$ref")) return;
    add_test(
        [this, other = link(&document.resolve(schema))](const Target& value, const Path& path) {
          return run_.passes(other, static_cast<const Adapter&>(value), path);
        });
  }

  std::deque<Test> tests_;
  std::map<std::string, PatternSearch> searches_;
  valijson::Schema owner_;
  Subschema root_ = nullptr;

  std::map<const Schema*, Subschema> subschemas_;  // only while building
  Subschema target_ = nullptr;                     // likewise: the one that `add` adds to

  std::mutex mutex_;  // guards the run
  ValidationRun run_;
};

Validator::Validator(Rules& rules, SchemaDocument& document)
    : checker_(std::make_unique<Checker>(rules, document)) {}

Validator::~Validator() = default;

bool Validator::passes(std::string_view json) { return checker_->passes(json); }

}  // namespace cria::grammar
