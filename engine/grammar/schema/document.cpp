#include "engine/grammar/schema/document.h"

#include <boost/json/value.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "engine/base/quote.h"

namespace cria::grammar {
namespace {

using Kind = JsonView::Kind;

/// A pointer in a URI's fragment has two layers of escapes: `%20` and `~1`.
std::string unescape_key(std::string_view escaped) {
  std::string key;
  for (size_t i = 0; i < escaped.size(); ++i) {
    const std::string_view next = escaped.substr(i + 1, 2);
    unsigned char byte = 0;
    if (escaped[i] == '~' && (next.starts_with('0') || next.starts_with('1'))) {
      key += escaped[++i] == '0' ? '~' : '/';
    } else if (escaped[i] == '%' &&
               std::from_chars(next.begin(), next.end(), byte, 16).ptr - next.begin() == 2) {
      key += static_cast<char>(byte);
      i += 2;
    } else {
      key += escaped[i];
    }
  }
  return key;
}

}  // namespace

Types type_of(JsonView value) {
  if (value.is(Kind::real)) {
    const auto number = value.as<double>();
    return number == std::trunc(number) ? kInteger : kFraction;
  }
  return value.is(Kind::null)      ? kNull
         : value.is(Kind::boolean) ? kBoolean
         : value.is(Kind::integer) ? kInteger
         : value.is(Kind::string)  ? kString
         : value.is(Kind::object)  ? kObject
                                   : kArray;
}

bool is_int64(JsonView value) { return value.raw().is_int64(); }

std::optional<JsonView> Schema::find(std::string_view keyword) const {
  return value.is(Kind::object) ? value.find_including_null(keyword) : std::nullopt;
}

std::vector<JsonView> Schema::enumerated_values(std::string_view keyword) const {
  const JsonView given = find(keyword).value();
  return keyword == "enum" ? given.items() : std::vector{given};
}

bool Schema::is_nullable() const {
  const auto nullable = find("nullable");
  return nullable && nullable->is(Kind::boolean) && nullable->as<bool>();
}

std::string Schema::pointer() const {
  if (parent == nullptr) return "\"#\"";
  std::string escaped;
  for (const char byte : key.substr(0, 100)) {
    escaped += byte == '~' ? "~0" : byte == '/' ? "~1" : std::string(1, byte);
  }
  // Each key is quoted alone, so that `quote` shortens only a long key and not the whole pointer.
  std::string quoted = quote(escaped);
  quoted.erase(quoted.rfind('"'), 1);
  std::string path = parent->pointer();
  path.back() = '/';
  return path + quoted.substr(1) + '"';
}

void Schema::fail(std::string_view keyword, std::string_view problem) const {
  refuse("{} at {} {}", quote(keyword), pointer(), problem);
}

const Schema* Conjunction::with(std::string_view keyword) const {
  const auto found =
      std::ranges::find_if(schemas, [&](const Schema* schema) { return schema->has(keyword); });
  return found == schemas.end() ? nullptr : *found;
}

int Conjunction::count(std::string_view keyword) const {
  const bool is_lower = keyword.starts_with("min");
  double bound = is_lower ? 0 : kUnbounded;
  for (const Schema* schema : schemas) {
    const auto given = schema->find(keyword);
    if (!given) continue;
    if (is_lower && given->as<double>() > kMaxCount) {
      schema->fail(keyword, fmt::format("is above {}", kMaxCount));
    }
    bound = is_lower ? std::max(bound, given->as<double>()) : std::min(bound, given->as<double>());
  }
  return static_cast<int>(bound);
}

Types Conjunction::intended_types() const {
  return constrained != 0 && with("type") == nullptr ? types & constrained : types;
}

Types Conjunction::free_types() const {
  if (!choices.empty() || with("enum") != nullptr || with("const") != nullptr) return 0;
  // Some formats bound a number.
  return types & ~constrained & ~(with("format") != nullptr ? kNumber : 0);
}

Properties Conjunction::properties(Rules& rules) const {
  Properties found;
  const auto add = [&](std::string_view name) {
    rules.spend(20);
    if (found.named.insert(name).second) found.names.push_back(name);
    return name;
  };
  for (const Schema* schema : schemas) {
    if (const auto declared = schema->find("properties")) {
      for (const auto& entry : declared->members()) add(entry.first);
    }
  }
  for (const Schema* schema : schemas) {
    if (const auto required = schema->find("required")) {
      for (JsonView name : required->items())
        found.required.insert(add(name.as<std::string_view>()));
    }
    auto hint = schema->find("discriminator");
    if (hint && hint->is(Kind::object)) hint = hint->find("propertyName");
    if (hint && hint->is(Kind::string)) found.discriminators.insert(hint->as<std::string_view>());
  }
  return found;
}

SchemaDocument::SchemaDocument(Rules& rules, std::string_view text)
    : rules_(rules),
      document_(text, ErrorCode::invalid_request, {}, JsonDocument::RepeatedKeys::keep_last,
                kMaxSchemaDepth) {
  schemas_.push_back({document_.root(), nullptr, ""});
}

const Schema* SchemaDocument::child(const Schema& parent, std::string_view key) {
  rules_.spend(20 + key.size());
  std::optional<JsonView> value = parent.find(key);
  size_t index = 0;
  if (parent.value.is(JsonView::Kind::array) && !key.empty()) {
    const auto [end, error] = std::from_chars(key.begin(), key.end(), index);
    if (error == std::errc() && end == key.end() && index < parent.value.size()) {
      value = parent.value.item(index);
    }
  }
  if (!value) return nullptr;
  const Schema*& known = by_value_[&value->raw()];
  if (known == nullptr) {
    known = &schemas_.emplace_back(Schema{*value, &parent, std::string(key)});
  }
  return known;
}

const Schema& SchemaDocument::resolve(const Schema& referrer) {
  const std::string_view reference = referrer.find("$ref")->as<std::string_view>();
  if (reference != "#" && !reference.starts_with("#/")) {
    referrer.fail("$ref", "must point into this schema, as \"#/$defs/Name\" does");
  }
  const Schema* target = &root();
  for (size_t slash = 1; slash < reference.size();) {
    const size_t end = std::min(reference.find('/', slash + 1), reference.size());
    target = child(*target, unescape_key(reference.substr(slash + 1, end - slash - 1)));
    if (target == nullptr) referrer.fail("$ref", "points to nothing: " + quote(reference));
    slash = end;
  }
  return *target;
}

int SchemaDocument::check(const Schema& schema, int depth) {
  const auto [found, is_new] = summaries_.try_emplace(&schema);
  Summary& summary = found->second;
  if (is_new && depth <= kMaxGroupDepth) {
    summary.types = check_keywords(schema);
    int height = 0;
    if (schema.has("$ref")) height = 1 + check(resolve(schema), depth + 1);
    for (const char* keyword : {"allOf", "anyOf", "oneOf"}) {
      for (const Schema* part : parts(schema, keyword)) {
        height = std::max(height, 1 + check(*part, depth + 1));
      }
    }
    summary.height = height;
    summary.takes_null = takes_null(schema);
  }
  if (depth + summary.height.value_or(0) > kMaxGroupDepth) {
    refuse("over {} references and combinations lead through {}", kMaxGroupDepth, schema.pointer());
  }
  if (!summary.height) {
    refuse("\"$ref\" leads from {} back to it with no object or array between", schema.pointer());
  }
  return *summary.height;
}

bool SchemaDocument::takes_null(const Schema& schema) {
  if (schema.is_nullable()) return true;
  const auto is_null = [](JsonView value) { return value.is(Kind::null); };
  const auto takes = [&](const Schema* part) { return summaries_.at(part).takes_null; };
  const auto lacks = [&](const char* keyword) { return !schema.has(keyword); };
  return (passing_types(schema) & kNull) != 0 &&
         (lacks("const") || is_null(*schema.find("const"))) &&
         (lacks("enum") || std::ranges::any_of(schema.find("enum")->items(), is_null)) &&
         (lacks("$ref") || takes(&resolve(schema))) &&
         std::ranges::all_of(parts(schema, "allOf"), takes) &&
         (lacks("anyOf") || std::ranges::any_of(parts(schema, "anyOf"), takes)) &&
         (lacks("oneOf") || std::ranges::count_if(parts(schema, "oneOf"), takes) == 1);
}

std::vector<const Schema*> SchemaDocument::checked() const {
  std::vector<const Schema*> found;
  for (const Schema& schema : schemas_) {
    if (summaries_.contains(&schema)) found.push_back(&schema);
  }
  return found;
}

Types SchemaDocument::passing_types(const Schema& checked_schema) const {
  return summaries_.at(&checked_schema).types.passing;
}

std::vector<const Schema*> SchemaDocument::parts(const Schema& schema, std::string_view keyword) {
  std::vector<const Schema*> found;
  const Schema* list = child(schema, keyword);
  while (list != nullptr && found.size() < list->value.size()) {
    found.push_back(child(*list, std::to_string(found.size())));
  }
  return found;
}

void SchemaDocument::add(Conjunction& all, const Schema* schema) {
  include(all, schema);
  if (schema != nullptr) all.takes_null &= summaries_[schema].takes_null;
}

void SchemaDocument::include(Conjunction& all, const Schema* schema) {
  rules_.spend(10 + all.schemas.size());
  if (schema == nullptr || std::ranges::count(all.schemas, schema) > 0) return;
  check(*schema, 0);
  all.schemas.push_back(schema);
  all.types &= summaries_[schema].types.passing;
  all.constrained |= summaries_[schema].types.constrained;
  for (const char* keyword : {"anyOf", "oneOf"}) {
    if (schema->has(keyword)) all.choices.emplace_back(schema, keyword);
  }
  if (schema->has("$ref")) include(all, &resolve(*schema));
  for (const Schema* part : parts(*schema, "allOf")) include(all, part);
}

std::vector<Conjunction> SchemaDocument::branches(Conjunction all) {
  const auto [schema, keyword] = all.choices.back();
  all.choices.pop_back();
  all.takes_null = false;
  std::vector<Conjunction> found;
  for (const Schema* part : parts(*schema, keyword)) add(found.emplace_back(all), part);
  return found;
}

Conjunction SchemaDocument::property(const Conjunction& all, std::string_view name) {
  Conjunction found;
  for (const Schema* schema : all.schemas) {
    const Schema* properties = child(*schema, "properties");
    const Schema* named = properties != nullptr ? child(*properties, name) : nullptr;
    add(found, named != nullptr ? named : child(*schema, "additionalProperties"));
  }
  return found;
}

Conjunction SchemaDocument::under(const Conjunction& all, std::string_view keyword) {
  Conjunction found;
  for (const Schema* schema : all.schemas) add(found, child(*schema, keyword));
  return found;
}

Conjunction SchemaDocument::item(const Conjunction& all, size_t index) {
  Conjunction found;
  for (const Schema* schema : all.schemas) {
    // Before draft 2020-12, a tuple was an array in `items`.
    const Schema* items = child(*schema, "items");
    const bool is_old_tuple = items != nullptr && items->value.is(JsonView::Kind::array);
    const Schema* tuple = is_old_tuple ? items : child(*schema, "prefixItems");
    const Schema* own = tuple != nullptr ? child(*tuple, std::to_string(index)) : nullptr;
    add(found, own != nullptr ? own : is_old_tuple ? child(*schema, "additionalItems") : items);
  }
  return found;
}

}  // namespace cria::grammar
