#include <algorithm>
#include <array>

#include "engine/grammar/schema.h"

namespace cria::grammar {
namespace {

using Kind = Value::Kind;

struct Keyword {
  std::string_view name;
  Types value;  // what it may hold; a lone kInteger is a count
  Types about = 0;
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

bool asks_nothing(const Schema& schema, std::string_view name, const Value& value) {
  // Below the root, an id would change what references mean.
  return std::ranges::count(kAnnotations, name) > 0 || name.starts_with("x-") ||
         ((name == "$id" || name == "id") && schema.parent == nullptr) ||
         ((name == "uniqueItems" || name == "minProperties") && !value.is_true());
}

Types read_type(const Schema& schema, const Value& name) {
  for (const auto& [known, types] : kTypeNames) {
    if (name.is(Kind::string) && name.text().view() == known) return types;
  }
  schema.fail("type", "must name null, boolean, integer, number, string, array or object");
}

void check_value(const Schema& schema, const Keyword& keyword, const Value& value) {
  const Types type = type_of(value);
  if (keyword.value == kInteger && (type != kInteger || value.real() < 0)) {
    schema.fail(keyword.name, "must be a whole number of 0 or more");
  }
  if ((type & keyword.value) == 0) schema.fail(keyword.name, "cannot be " + value.describe());
  const bool lists_choices = keyword.name.ends_with("Of") || keyword.name == "enum";
  if (lists_choices && value.items().empty()) schema.fail(keyword.name, "is empty");
  if (keyword.name == "required") {
    for (const Value& name : value.items()) {
      if (!name.is(Kind::string)) schema.fail(keyword.name, "must list strings");
    }
  }
  if (keyword.name == "items" && type == kArray && schema.find("prefixItems") != nullptr) {
    schema.fail(keyword.name, "cannot be a list beside \"prefixItems\"");
  }
}

}  // namespace

KeywordTypes check_keywords(const Schema& schema) {
  if (schema.value->is(Kind::boolean)) return {schema.value->is_true() ? kAnyType : 0};
  if (!schema.value->is(Kind::dict)) {
    refuse("the schema at {} must be an object, true or false", schema.pointer());
  }
  KeywordTypes types;
  for (const auto& [key, value] : schema.value->dict().entries()) {
    const std::string_view name = key.text().view();
    if (asks_nothing(schema, name, value)) continue;
    const auto* keyword = std::ranges::find(kEnforced, name, &Keyword::name);
    if (keyword == kEnforced.end()) schema.fail(name, "is not supported");
    check_value(schema, *keyword, value);
    types.constrained |= keyword->about;
  }
  if (const Value* type = schema.find("type")) {
    types.passing = 0;
    for (const Value& name : type->has_items() ? type->items() : chat::Items{*type}) {
      types.passing |= read_type(schema, name);
    }
  }
  return types;
}

void refuse_keywords_about(const Schema& schema, Types types, std::string_view neighbour) {
  for (const Keyword& keyword : kEnforced) {
    if ((keyword.about & types) != 0 && schema.find(keyword.name) != nullptr) {
      schema.fail(keyword.name, fmt::format("is not supported beside \"{}\"", neighbour));
    }
  }
}

}  // namespace cria::grammar
