#include "engine/grammar/schema/keywords.h"

#include <algorithm>
#include <array>
#include <string>

namespace cria::grammar {
namespace {

struct Keyword {
  std::string_view name;
  Types value;      // what it may hold; kInteger alone means a count, of 0 or more
  Types about = 0;  // the types of value that it constrains
  Nesting nesting = Nesting::none;
  Draft first = Draft::v3;
  Draft last = Draft::v2020;
};

constexpr Types kSchema = kObject | kBoolean;

constexpr auto kKeywords = [] {
  using enum Draft;
  using enum Nesting;
  return std::to_array<Keyword>({
      {"type", kString | kArray},
      {"enum", kArray},
      {"const", kAnyType, 0, none, v6},
      {"$ref", kString},
      {"$recursiveRef", kString, 0, none, v2019, v2019},
      {"$dynamicRef", kString, 0, none, v2020},
      {"allOf", kArray, 0, direct, v4},
      {"anyOf", kArray, 0, direct, v4},
      {"oneOf", kArray, 0, direct, v4},
      {"not", kSchema, 0, direct, v4},
      {"if", kSchema, 0, direct, v7},
      {"then", kSchema, 0, direct, v7},
      {"else", kSchema, 0, direct, v7},
      {"minimum", kNumber, kNumber},
      {"maximum", kNumber, kNumber},
      {"exclusiveMinimum", kNumber | kBoolean, kNumber},
      {"exclusiveMaximum", kNumber | kBoolean, kNumber},
      {"multipleOf", kNumber, kNumber, none, v4},
      {"minLength", kInteger, kString},
      {"maxLength", kInteger, kString},
      {"pattern", kString, kString},
      {"format", kString, kString | kNumber},
      {"items", kSchema | kArray, kArray, direct},
      {"prefixItems", kArray, kArray, direct, v2020},
      {"additionalItems", kSchema, kArray, direct, v3, v2019},
      {"unevaluatedItems", kSchema, kArray, direct, v2019},
      {"minItems", kInteger, kArray},
      {"maxItems", kInteger, kArray},
      {"uniqueItems", kBoolean, kArray},
      {"contains", kSchema, kArray, direct, v6},
      {"minContains", kInteger, kArray, none, v2019},
      {"maxContains", kInteger, kArray, none, v2019},
      {"properties", kObject, kObject, by_name},
      {"patternProperties", kObject, kObject, by_name},
      {"additionalProperties", kSchema, kObject, direct},
      {"unevaluatedProperties", kSchema, kObject, direct, v2019},
      {"propertyNames", kSchema, kObject, direct, v6},
      {"required", kArray | kBoolean, kObject},  // a boolean as in draft 3, on the property itself
      {"minProperties", kInteger, kObject, none, v4},
      {"maxProperties", kInteger, kObject, none, v4},
      {"dependencies", kObject, 0, by_name, v3, v7},
      {"dependentRequired", kObject, 0, none, v2019},
      {"dependentSchemas", kObject, 0, by_name, v2019},
      // OpenAPI's. `nullable` lets through what every draft would not.
      {"nullable", kAnyType, 0, none, unnamed},
      {"discriminator", kAnyType, kObject},
  });
}();

constexpr auto kOnlyInDraft3 =
    std::to_array<std::string_view>({"disallow", "divisibleBy", "extends"});

constexpr auto kTypeNames = std::to_array<std::pair<std::string_view, Types>>({
    {"null", kNull},
    {"boolean", kBoolean},
    {"integer", kInteger},
    {"number", kNumber},
    {"string", kString},
    {"array", kArray},
    {"object", kObject},
    {"any", kAnyType},  // draft 3's
});

const Keyword* find_keyword(std::string_view name) {
  const auto* found = std::ranges::find(kKeywords, name, &Keyword::name);
  return found == kKeywords.end() ? nullptr : found;
}

bool is_in(const Keyword& keyword, Draft draft) {
  return draft == Draft::unnamed || (keyword.first <= draft && draft <= keyword.last);
}

const char* name_of(Types type) {
  return type == kBoolean  ? "a boolean"
         : type == kString ? "a string"
         : type == kArray  ? "an array"
         : type == kObject ? "an object"
                           : "a number";
}

Types read_type(const Place& place, JsonView name) {
  std::string word = type_of(name) == kString ? name.as<std::string>() : "";
  for (char& letter : word) letter |= 0x20;  // Google's APIs write them in capitals
  for (const auto& [known, types] : kTypeNames) {
    if (word == known) return types;
  }
  place.fail("type", "must name null, boolean, integer, number, string, array or object");
}

void check_value(const Place& place, const Keyword& keyword, JsonView value) {
  const Types type = type_of(value);
  if (keyword.value == kInteger && (type != kInteger || value.as<double>() < 0)) {
    place.fail(keyword.name, "must be a whole number of 0 or more");
  }
  if ((type & keyword.value) == 0) {
    place.fail(keyword.name, fmt::format("cannot be {}", name_of(type)));
  }
  if (keyword.name == "multipleOf" && value.as<double>() <= 0) {
    place.fail(keyword.name, "must be above 0");
  }
  if (keyword.name.ends_with("Of") && type == kArray && value.size() == 0) {
    place.fail(keyword.name, "is empty");
  }
}

}  // namespace

Nesting nesting_under(std::string_view keyword) {
  if (keyword == "$defs" || keyword == "definitions") return Nesting::by_name;
  const Keyword* known = find_keyword(keyword);
  return known != nullptr ? known->nesting : Nesting::none;
}

Keywords::Keywords(const Place& place) {
  if (place.value.is(JsonView::Kind::boolean)) {
    types_ = place.value.as<bool>() ? kAnyType : 0;
    return;
  }
  if (!place.value.is(JsonView::Kind::object)) {
    refuse("the schema at {} must be an object, true or false", place.pointer());
  }
  const bool only_refers = place.draft <= Draft::v7 && place.find("$ref");
  for (const auto& [name, value] : place.value.members()) {
    // Writers in some languages give null for each field that is not set.
    if ((only_refers && name != "$ref") || (type_of(value) == kNull && name != "const")) continue;
    if (place.draft == Draft::v3 && std::ranges::count(kOnlyInDraft3, name) > 0) {
      place.fail(name, "is not supported; use draft 4 or a later one");
    }
    const Keyword* keyword = find_keyword(name);
    if (keyword == nullptr || !is_in(*keyword, place.draft)) continue;
    check_value(place, *keyword, value);
    found_.emplace(name, value);
    constrained_ |= keyword->about;
  }
  if (const auto type = find("type")) {
    types_ = 0;
    for (JsonView name : type_of(*type) == kArray ? type->items() : std::vector{*type}) {
      types_ |= read_type(place, name);
    }
  }
}

std::optional<JsonView> Keywords::find(std::string_view keyword) const {
  const auto found = found_.find(keyword);
  return found == found_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace cria::grammar
