#include "engine/grammar/schema/document.h"

#include <algorithm>

#include "engine/grammar/schema/keywords.h"
#include "engine/grammar/syntax/regex.h"

namespace cria::grammar {
namespace {

constexpr size_t kMaxSchemaDepth = 80;
constexpr size_t kOperationsPerSchema = 500;  // also about its size in bytes

bool is_true(const std::optional<JsonView>& value) {
  return value && type_of(*value) == kBoolean && value->as<bool>();
}

/// Refuses schemas that apply to one value without end, or through a very long chain.
class ChainCheck {
 public:
  /// Returns the longest chain of references and combinations that starts at `schema`.
  int check(const Schema& schema, int depth = 0) {
    const auto [found, is_new] = heights_.try_emplace(&schema);
    std::optional<int>& height = found->second;
    if (is_new && depth <= kMaxGroupDepth) {
      int longest = schema.negated != nullptr ? 1 + check(*schema.negated, depth + 1) : 0;
      for (const Schema* part : schema.parts()) {
        longest = std::max(longest, 1 + check(*part, depth + 1));
      }
      height = longest;
    }
    if (depth + height.value_or(0) > kMaxGroupDepth) {
      refuse("over {} references and combinations lead through {}", kMaxGroupDepth,
             schema.place->pointer());
    }
    if (!height) {
      refuse("\"$ref\" leads from {} back to it with no object or array between",
             schema.place->pointer());
    }
    return *height;
  }

 private:
  std::map<const Schema*, std::optional<int>> heights_;  // unset while its parts are checked
};

}  // namespace

/// Fills in one schema at a time, so that references may be recursive.
class SchemaDocument::Reader {
 public:
  Reader(Rules& rules, SchemaDocument& document)
      : rules_(rules),
        document_(document),
        places_(rules, document.places_, document.json_.root()) {}

  const Schema* read() {
    const Schema* root = schema_at(places_.root());
    for (; !pending_.empty(); pending_.pop_front()) {
      schema_ = pending_.front().first;
      keywords_ = &pending_.front().second;
      read_any_value();
      read_numbers();
      read_strings();
      read_arrays();
      read_objects();
      read_combinations();
      read_dependencies();
    }
    return root;
  }

 private:
  Schema& add_schema(const Place& place) {
    rules_.spend(kOperationsPerSchema);
    return document_.schemas_.emplace_back(Schema{.place = &place});
  }

  Schema* schema_at(const Place& place) {
    Schema*& known = by_place_[&place];
    if (known != nullptr) return known;
    Keywords keywords(place);
    // All that ask nothing are one schema.
    const bool asks_nothing = keywords.empty() && keywords.types() == kAnyType;
    if (asks_nothing && anything_ != nullptr) return known = anything_;
    known = &add_schema(place);
    if (asks_nothing) anything_ = known;
    pending_.emplace_back(known, std::move(keywords));
    return known;
  }

  [[nodiscard]] const Place& place() const { return *schema_->place; }
  [[nodiscard]] std::optional<JsonView> find(std::string_view keyword) const {
    return keywords_->find(keyword);
  }

  const Schema* schema_under(std::string_view keyword) {
    return find(keyword) ? schema_at(*places_.child(place(), keyword)) : nullptr;
  }

  std::vector<const Place*> places_under(std::string_view keyword) {
    if (!find(keyword)) return {};
    return places_.children(*places_.child(place(), keyword));
  }

  void append_schemas(std::string_view keyword, Schemas& schemas) {
    for (const Place* part : places_under(keyword)) schemas.push_back(schema_at(*part));
  }

  void read_range(std::string_view lower, std::string_view upper, int highest_min, Range& range) {
    if (const auto min = find(lower)) {
      if (min->as<double>() > highest_min) {
        place().fail(lower, fmt::format("is above {}", highest_min));
      }
      range.min = min->as<int>();
    }
    if (const auto max = find(upper)) {
      range.max = static_cast<int>(std::min<double>(max->as<double>(), kUnbounded));
    }
  }

  std::vector<std::string_view> read_names(std::string_view keyword, JsonView list) {
    const auto is_string = [](JsonView name) { return type_of(name) == kString; };
    if (type_of(list) != kArray || !std::ranges::all_of(list.items(), is_string)) {
      place().fail(keyword, "must list strings");
    }
    std::vector<std::string_view> names;
    for (const JsonView name : list.items()) names.push_back(name.as<std::string_view>());
    return names;
  }

  /// Refuses a regex that neither the validator nor masks can follow.
  const Pattern* read_pattern(std::string_view keyword, std::string_view text) {
    auto found = document_.patterns_.find(text);
    if (found != document_.patterns_.end()) return &found->second;
    PatternSearch search(text, rules_);
    try {
      if (!search.is_compiled()) read_regex(rules_, text, RegexUse::json_pattern);
    } catch (const Error& error) {
      place().fail(keyword, fmt::format("is refused: {}", error.what()));
    }
    found = document_.patterns_.emplace(text, Pattern{std::string(text), std::move(search)}).first;
    return &found->second;
  }

  void read_any_value() {
    schema_->types = keywords_->types();
    schema_->constrained = keywords_->constrained();
    schema_->is_nullable = is_true(find("nullable"));
    schema_->has_plain_integers =
        place().draft <= Draft::v4 && (keywords_->types() & kNumber) == kInteger;
    const auto listed = find("enum");
    const auto constant = find("const");
    if (!listed && !constant) return;
    const std::string only = constant ? fingerprint(*constant) : "";
    ValueList& list = document_.lists_.emplace_back();
    Types types = 0;
    for (const JsonView value : listed ? listed->items() : std::vector{*constant}) {
      std::string print = fingerprint(value);
      rules_.spend(50 + print.size());
      if ((constant && print != only) || !list.fingerprints.insert(std::move(print)).second)
        continue;
      list.values.push_back(value);
      types |= type_of(value);
    }
    schema_->listed = &list;
    schema_->types &= types;
  }

  void read_numbers() {
    for (const bool is_lower : {true, false}) {
      // In draft 4 this is a flag on the other bound.
      const auto exclusive = find(is_lower ? "exclusiveMinimum" : "exclusiveMaximum");
      if (const auto bound = find(is_lower ? "minimum" : "maximum")) {
        schema_->bounds.push_back({Number(*bound), is_lower, is_true(exclusive)});
      }
      if (exclusive && exclusive->is_number()) {
        schema_->bounds.push_back({Number(*exclusive), is_lower, true});
      }
    }
    if (const auto divisor = find("multipleOf")) schema_->divisor.emplace(*divisor);
    const auto format = find("format");
    const std::string_view name = format ? format->as<std::string_view>() : "";
    if (name == "int32" || name == "int64") {
      const int64_t most = name == "int32" ? INT32_MAX : INT64_MAX;
      schema_->bounds.push_back({Number(-most - 1), true, false});
      schema_->bounds.push_back({Number(most), false, false});
    }
  }

  void read_strings() {
    if ((schema_->types & kString) == 0) return;
    read_range("minLength", "maxLength", kMaxCount, schema_->length);
    if (const auto pattern = find("pattern")) {
      schema_->pattern = read_pattern("pattern", pattern->as<std::string_view>());
    }
    const auto name = find("format");
    if (!name) return;
    const auto [found, is_new] = document_.formats_.try_emplace(name->as<std::string_view>());
    if (is_new) found->second = find_format(found->first);
    if (!found->second) return;
    schema_->format = &*found->second;
    rules_.spend(schema_->format->pattern.size() / 8);
    schema_->format_pattern = read_pattern("format", "^(" + schema_->format->pattern + ")\\z");
  }

  void read_arrays() {
    if ((schema_->types & kArray) == 0) return;
    constexpr int kHighestMinItems = 10'000;
    read_range("minItems", "maxItems", kHighestMinItems, schema_->item_count);
    read_range("minContains", "maxContains", kHighestMinItems, schema_->contained_count);
    // Before draft 2020-12, a tuple was an array in `items`.
    const bool is_old_tuple = find("items") && type_of(*find("items")) == kArray;
    if (is_old_tuple && find("prefixItems")) {
      place().fail("items", "cannot be a list beside \"prefixItems\"");
    }
    append_schemas(is_old_tuple ? "items" : "prefixItems", schema_->tuple);
    schema_->other_items = schema_under(is_old_tuple ? "additionalItems" : "items");
    schema_->unevaluated_items = schema_under("unevaluatedItems");
    schema_->contained = schema_under("contains");
    schema_->has_unique_items = is_true(find("uniqueItems"));
  }

  void read_objects() {
    if ((schema_->types & kObject) == 0) return;
    read_range("minProperties", "maxProperties", kMaxCount, schema_->property_count);
    schema_->declares_properties = find("properties").has_value();
    for (const Place* property : places_under("properties")) {
      schema_->names.push_back(property->key);
      if (type_of(property->value) == kObject && is_true(property->value.find("required")))
        schema_->required.push_back(property->key);
      schema_->properties.emplace(property->key, schema_at(*property));
    }
    for (const Place* property : places_under("patternProperties")) {
      schema_->pattern_properties.emplace_back(read_pattern("patternProperties", property->key),
                                               schema_at(*property));
    }
    schema_->other_properties = schema_under("additionalProperties");
    schema_->unevaluated_properties = schema_under("unevaluatedProperties");
    schema_->keys = schema_under("propertyNames");
    if (const auto required = find("required"); required && type_of(*required) != kBoolean) {
      for (const std::string_view name : read_names("required", *required))
        schema_->required.push_back(name);
    }
    auto hint = find("discriminator");
    if (hint && type_of(*hint) == kObject) hint = hint->find("propertyName");
    if (hint && type_of(*hint) == kString) schema_->discriminator = hint->as<std::string_view>();
  }

  void read_combinations() {
    for (const std::string_view keyword : {"$ref", "$recursiveRef", "$dynamicRef"}) {
      if (!find(keyword)) continue;
      Schema* target = schema_at(places_.resolve(place(), keyword));
      target->is_referred_to = true;
      schema_->all_of.push_back(target);
    }
    append_schemas("allOf", schema_->all_of);
    append_schemas("anyOf", schema_->any_of);
    append_schemas("oneOf", schema_->one_of);
    schema_->negated = schema_under("not");
    if (find("if")) {
      schema_->conditionals.push_back(
          {schema_under("if"), schema_under("then"), schema_under("else")});
    }
  }

  void read_dependencies() {
    const auto requiring = [&](const Place& where, std::vector<std::string_view> names) {
      Schema& schema = add_schema(where);
      schema.types = schema.constrained = kObject;
      schema.required = std::move(names);
      return &schema;
    };
    for (const std::string_view keyword :
         {"dependencies", "dependentRequired", "dependentSchemas"}) {
      for (const Place* dependency : places_under(keyword)) {
        const bool lists_names = keyword == "dependencies" ? type_of(dependency->value) == kArray
                                                           : keyword == "dependentRequired";
        const Schema* then = lists_names
                                 ? requiring(*dependency, read_names(keyword, dependency->value))
                                 : schema_at(*dependency);
        schema_->conditionals.push_back({requiring(*dependency, {dependency->key}), then, nullptr});
      }
    }
  }

  Rules& rules_;
  SchemaDocument& document_;
  Places places_;
  std::map<const Place*, Schema*> by_place_;
  Schema* anything_ = nullptr;
  std::deque<std::pair<Schema*, Keywords>> pending_;
  Schema* schema_ = nullptr;  // the one being filled in
  const Keywords* keywords_ = nullptr;
};

SchemaDocument::SchemaDocument(Rules& rules, std::string_view text)
    : json_(text, ErrorCode::invalid_request, {}, JsonDocument::RepeatedKeys::keep_last,
            kMaxSchemaDepth) {
  root_ = Reader(rules, *this).read();
  ChainCheck chains;
  for (const Schema& schema : schemas_) chains.check(schema);
}

}  // namespace cria::grammar
