#include <algorithm>
#include <array>

#include "engine/grammar/schema/document.h"

namespace cria::grammar {
namespace {

using Kind = JsonView::Kind;

struct Keyword {
  std::string_view name;
  Types value;      // what it may hold; kInteger alone means a count, of 0 or more
  Types about = 0;  // the types of value that it constrains
};

constexpr Types kSchema = kObject | kBoolean;

constexpr auto kEnforced = std::to_array<Keyword>({
    {"type", kString | kArray},
    {"enum", kArray},
    {"const", kAnyType},
    {"$ref", kString},
    {"allOf", kArray},
    {"anyOf", kArray},
    {"oneOf", kArray},
    {"minimum", kNumber, kNumber},
    {"maximum", kNumber, kNumber},
    {"exclusiveMinimum", kNumber, kNumber},
    {"exclusiveMaximum", kNumber, kNumber},
    {"minLength", kInteger, kString},
    {"maxLength", kInteger, kString},
    {"pattern", kString, kString},
    {"format", kString, kString},
    {"items", kSchema | kArray, kArray},
    {"prefixItems", kArray, kArray},
    {"additionalItems", kSchema, kArray},
    {"minItems", kInteger, kArray},
    {"maxItems", kInteger, kArray},
    {"properties", kObject, kObject},
    {"required", kArray, kObject},
    {"additionalProperties", kSchema, kObject},
    {"propertyNames", kSchema, kObject},
});

constexpr auto kAnnotations = std::to_array<std::string_view>(
    {"$comment", "$defs", "$schema", "contentEncoding", "contentMediaType", "contentSchema",
     "default", "definitions", "deprecated", "description", "discriminator", "example", "examples",
     "externalDocs", "markdownDescription", "nullable", "readOnly", "title", "writeOnly"});

constexpr auto kTypeNames = std::to_array<std::pair<std::string_view, Types>>({
    {"null", kNull},
    {"boolean", kBoolean},
    {"integer", kInteger},
    {"number", kNumber},
    {"string", kString},
    {"array", kArray},
    {"object", kObject},
});

/// False, null or a count of 0.
bool is_switched_off(JsonView value) {
  if (value.is(Kind::boolean)) return !value.as<bool>();
  return value.is(Kind::null) || (value.is_number() && value.as<double>() == 0);
}

const char* describe(JsonView value) {
  return value.is(Kind::null)      ? "null"
         : value.is(Kind::boolean) ? "a boolean"
         : value.is_number()       ? "a number"
         : value.is(Kind::string)  ? "a string"
         : value.is(Kind::array)   ? "an array"
                                   : "an object";
}

bool asks_nothing(const Schema& schema, std::string_view name, JsonView value) {
  // Below the root, an id would change what references mean.
  return std::ranges::count(kAnnotations, name) > 0 || name.starts_with("x-") ||
         ((name == "$id" || name == "id") && schema.parent == nullptr) ||
         ((name == "uniqueItems" || name == "minProperties") && is_switched_off(value));
}

Types read_type(const Schema& schema, JsonView name) {
  for (const auto& [known, types] : kTypeNames) {
    if (name.is(Kind::string) && name.as<std::string_view>() == known) return types;
  }
  schema.fail("type", "must name null, boolean, integer, number, string, array or object");
}

void check_value(const Schema& schema, const Keyword& keyword, JsonView value) {
  const Types type = type_of(value);
  if (keyword.value == kInteger && (type != kInteger || value.as<double>() < 0)) {
    schema.fail(keyword.name, "must be a whole number of 0 or more");
  }
  if ((type & keyword.value) == 0) {
    schema.fail(keyword.name, fmt::format("cannot be {}", describe(value)));
  }
  const bool lists_choices = keyword.name.ends_with("Of") || keyword.name == "enum";
  if (lists_choices && value.size() == 0) schema.fail(keyword.name, "is empty");
  if (keyword.name == "required") {
    for (JsonView name : value.items()) {
      if (!name.is(Kind::string)) schema.fail(keyword.name, "must list strings");
    }
  }
  if (keyword.name == "items" && type == kArray && schema.has("prefixItems")) {
    schema.fail(keyword.name, "cannot be a list beside \"prefixItems\"");
  }
}

}  // namespace

KeywordTypes check_keywords(const Schema& schema) {
  if (schema.value.is(Kind::boolean)) return {schema.value.as<bool>() ? kAnyType : 0};
  if (!schema.value.is(Kind::object)) {
    refuse("the schema at {} must be an object, true or false", schema.pointer());
  }
  KeywordTypes types;
  for (const auto& [name, value] : schema.value.members()) {
    if (asks_nothing(schema, name, value)) continue;
    const auto* keyword = std::ranges::find(kEnforced, name, &Keyword::name);
    if (keyword == kEnforced.end()) schema.fail(name, "is not supported");
    check_value(schema, *keyword, value);
    types.constrained |= keyword->about;
  }
  if (const auto type = schema.find("type")) {
    types.passing = 0;
    for (JsonView name : type->is(Kind::array) ? type->items() : std::vector{*type}) {
      types.passing |= read_type(schema, name);
    }
  }
  return types;
}

void refuse_keywords_about(const Schema& schema, Types types, std::string_view neighbour) {
  for (const Keyword& keyword : kEnforced) {
    if ((keyword.about & types) != 0 && schema.has(keyword.name)) {
      schema.fail(keyword.name, fmt::format("is not supported beside \"{}\"", neighbour));
    }
  }
}

}  // namespace cria::grammar
