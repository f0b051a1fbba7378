#include "engine/decoding/grammar/schema.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <span>

#include "engine/json_object.h"
#include "tokenizer/chat/read_json.h"

namespace cria::grammar {
namespace {

using Kind = Value::Kind;

/// As JSON Schema compares: 1 equals 1.0, but not true.
bool are_equal(const Value& a, const Value& b, Rules& rules) {
  const Types type = type_of(a);
  rules.spend(2 + (type == kString ? a.text().size() / 32 : 0));
  if (type != type_of(b)) return false;
  if (type == kString) return a.text().view() == b.text().view();
  if (type == kArray) {
    return std::ranges::equal(a.items(), b.items(), [&](const Value& one, const Value& other) {
      return are_equal(one, other, rules);
    });
  }
  if (type == kObject) {
    return a.dict().entries().size() == b.dict().entries().size() &&
           std::ranges::all_of(a.dict().entries(), [&](const auto& entry) {
             const Value* other = b.dict().find(entry.first);
             return other != nullptr && are_equal(entry.second, *other, rules);
           });
  }
  return type == kNull ||
         (a.is_whole() && b.is_whole() ? a.integer() == b.integer() : a.real() == b.real());
}

/// A pointer in a URI's fragment has two layers of escapes.
std::string unescape_step(std::string_view escaped) {
  std::string step;
  for (size_t i = 0; i < escaped.size(); ++i) {
    const std::string_view next = escaped.substr(i + 1, 2);
    unsigned char byte = 0;
    if (escaped[i] == '~' && (next.starts_with('0') || next.starts_with('1'))) {
      step += escaped[++i] == '0' ? '~' : '/';
    } else if (escaped[i] == '%' &&
               std::from_chars(next.begin(), next.end(), byte, 16).ptr - next.begin() == 2) {
      step += static_cast<char>(byte);
      i += 2;
    } else {
      step += escaped[i];
    }
  }
  return step;
}

}  // namespace

Types type_of(const Value& value) {
  if (value.is(Kind::real)) return value.real() == std::trunc(value.real()) ? kInteger : kFraction;
  return value.is(Kind::none)      ? kNull
         : value.is(Kind::boolean) ? kBoolean
         : value.is(Kind::integer) ? kInteger
         : value.is(Kind::string)  ? kString
         : value.is(Kind::dict)    ? kObject
                                   : kArray;
}

const Value* Schema::find(std::string_view keyword) const {
  return value->is(Kind::dict) ? value->dict().find(keyword) : nullptr;
}

std::string Schema::pointer() const {
  if (parent == nullptr) return "\"#\"";
  std::string escaped;
  for (const char byte : step.substr(0, 100)) {
    escaped += byte == '~' ? "~0" : byte == '/' ? "~1" : std::string(1, byte);
  }
  // Each step is quoted alone, so that a long pointer is not cut.
  std::string path = parent->pointer();
  path.back() = '/';
  path += quote(escaped).substr(1);
  return path.ends_with('"') ? path : path + '"';
}

void Schema::fail(std::string_view keyword, std::string_view problem) const {
  refuse("{} at {} {}", quote(keyword), pointer(), problem);
}

const Schema* Conjunction::with(std::string_view keyword) const {
  const auto found = std::ranges::find_if(
      schemas, [&](const Schema* schema) { return schema->find(keyword) != nullptr; });
  return found == schemas.end() ? nullptr : *found;
}

int Conjunction::count(std::string_view keyword) const {
  const bool is_lower = keyword.starts_with("min");
  double bound = is_lower ? 0 : kUnbounded;
  for (const Schema* schema : schemas) {
    const Value* given = schema->find(keyword);
    if (given == nullptr) continue;
    if (is_lower && given->real() > kMaxCount) {
      schema->fail(keyword, fmt::format("is above {}", kMaxCount));
    }
    bound = is_lower ? std::max(bound, given->real()) : std::min(bound, given->real());
  }
  return static_cast<int>(bound);
}

Types Conjunction::written_types() const {
  return constrained != 0 && with("type") == nullptr ? types & constrained : types;
}

Properties Conjunction::properties(Rules& rules) const {
  Properties found;
  const auto add = [&](const Value& name) {
    rules.spend(20);
    if (found.named.insert(name.text().view()).second) found.names.push_back(name.text().view());
    return name.text().view();
  };
  for (const Schema* schema : schemas) {
    if (const Value* declared = schema->find("properties")) {
      for (const auto& entry : declared->dict().entries()) add(entry.first);
    }
  }
  for (const Schema* schema : schemas) {
    if (const Value* listed = schema->find("required")) {
      for (const Value& name : listed->items()) found.required.insert(add(name));
    }
    const Value* hint = schema->find("discriminator");
    if (hint != nullptr && hint->is(Kind::dict)) hint = hint->dict().find("propertyName");
    if (hint != nullptr && hint->is(Kind::string)) found.discriminators.insert(hint->text().view());
  }
  return found;
}

SchemaDocument::SchemaDocument(Rules& rules, std::string_view text) : rules_(rules) {
  chat::Budget budget;
  document_ = chat::read_json(text, chat::Author::caller, budget);
  schemas_.push_back({&document_, nullptr, ""});
}

const Schema* SchemaDocument::child(const Schema& parent, std::string_view step) {
  rules_.spend(20 + step.size());
  const Value* value = parent.find(step);
  size_t index = 0;
  if (parent.value->has_items() && !step.empty()) {
    const auto [end, error] = std::from_chars(step.begin(), step.end(), index);
    if (error == std::errc() && end == step.end() && index < parent.value->items().size()) {
      value = &parent.value->items()[index];
    }
  }
  if (value == nullptr) return nullptr;
  const Schema*& known = by_value_[value];
  if (known == nullptr) {
    known = &schemas_.emplace_back(Schema{value, &parent, std::string(step)});
  }
  return known;
}

const Schema& SchemaDocument::resolve(const Schema& referrer) {
  const std::string_view reference = referrer.find("$ref")->text().view();
  if (reference != "#" && !reference.starts_with("#/")) {
    referrer.fail("$ref", "must point into this schema, as \"#/$defs/Name\" does");
  }
  const Schema* target = &root();
  for (size_t slash = 1; slash < reference.size();) {
    const size_t end = std::min(reference.find('/', slash + 1), reference.size());
    target = child(*target, unescape_step(reference.substr(slash + 1, end - slash - 1)));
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
    if (schema.find("$ref") != nullptr) height = 1 + check(resolve(schema), depth + 1);
    for (const char* keyword : {"allOf", "anyOf", "oneOf"}) {
      for (const Schema* part : parts(schema, keyword)) {
        height = std::max(height, 1 + check(*part, depth + 1));
      }
    }
    summary.height = height;
  }
  if (depth + summary.height.value_or(0) > kMaxGroupDepth) {
    refuse("over {} references and combinations lead through {}", kMaxGroupDepth, schema.pointer());
  }
  if (!summary.height) {
    refuse("\"$ref\" leads from {} back to it with no object or array between", schema.pointer());
  }
  return *summary.height;
}

std::vector<const Schema*> SchemaDocument::parts(const Schema& schema, std::string_view keyword) {
  std::vector<const Schema*> found;
  const Schema* list = child(schema, keyword);
  while (list != nullptr && found.size() < list->value->items().size()) {
    found.push_back(child(*list, std::to_string(found.size())));
  }
  return found;
}

void SchemaDocument::add(Conjunction& all, const Schema* schema) {
  rules_.spend(10 + all.schemas.size());
  if (schema == nullptr || std::ranges::count(all.schemas, schema) > 0) return;
  check(*schema, 0);
  all.schemas.push_back(schema);
  all.types &= summaries_[schema].types.passing;
  all.constrained |= summaries_[schema].types.constrained;
  for (const char* keyword : {"anyOf", "oneOf"}) {
    if (schema->find(keyword) != nullptr) all.choices.emplace_back(schema, keyword);
  }
  if (schema->find("$ref") != nullptr) add(all, &resolve(*schema));
  for (const Schema* part : parts(*schema, "allOf")) add(all, part);
}

std::vector<Conjunction> SchemaDocument::branches(Conjunction all) {
  const auto [schema, keyword] = all.choices.back();
  all.choices.pop_back();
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
    // Before 2020, a tuple was an array in `items`.
    const Schema* items = child(*schema, "items");
    const bool is_old = items != nullptr && items->value->has_items();
    const Schema* tuple = is_old ? items : child(*schema, "prefixItems");
    const Schema* own = tuple != nullptr ? child(*tuple, std::to_string(index)) : nullptr;
    add(found, own != nullptr ? own : is_old ? child(*schema, "additionalItems") : items);
  }
  return found;
}

std::optional<std::vector<const Value*>> SchemaDocument::values(const Conjunction& all) {
  std::optional<std::vector<const Value*>> left;
  for (const Schema* schema : all.schemas) {
    for (const std::string_view keyword : {"const", "enum"}) {
      const Value* given = schema->find(keyword);
      if (given == nullptr) continue;
      std::vector<const Value*> kept;
      for (const Value& value :
           keyword == "enum" ? std::span(given->items()) : std::span(given, 1)) {
        if ((type_of(value) & all.types) != 0 && is_among(left, value)) kept.push_back(&value);
      }
      left = std::move(kept);
    }
  }
  return left;
}

bool SchemaDocument::is_among(const std::optional<std::vector<const Value*>>& values,
                              const Value& value) {
  rules_.spend(4);
  return !values || std::ranges::any_of(*values, [&](const Value* other) {
    return are_equal(*other, value, rules_);
  });
}

bool SchemaDocument::excludes(const Conjunction& written, const Conjunction& other, int depth) {
  constexpr int kDeepestProof = 4;
  rules_.spend(30 * (1 + written.schemas.size()));
  if ((written.types & other.types) == 0) return true;
  if (depth > kDeepestProof) return false;
  if (!written.choices.empty()) {
    return std::ranges::all_of(branches(written), [&](const Conjunction& branch) {
      return excludes(branch, other, depth + 1);
    });
  }
  if (!other.choices.empty()) {
    return std::ranges::all_of(branches(other), [&](const Conjunction& branch) {
      return excludes(written, branch, depth + 1);
    });
  }
  const auto passing = values(other);
  if (const auto listed = values(written)) {
    return std::ranges::none_of(*listed, [&](const Value* value) {
      return (type_of(*value) & other.types) != 0 && is_among(passing, *value);
    });
  }
  Types common = passing ? 0 : other.types;
  for (size_t i = 0; passing && i < passing->size(); ++i) common |= type_of(*(*passing)[i]);
  common &= written.written_types();
  if (common != kObject) return common == 0;

  const Properties ours = written.properties(rules_);
  const Properties theirs = other.properties(rules_);

  const auto is_never_written = [&](std::string_view name) {
    return !ours.names.empty() && !ours.named.contains(name);
  };
  const auto tells_apart = [&](std::string_view name) {
    return ours.is_always_written(name) &&
           excludes(property(written, name), property(other, name), depth + 1);
  };
  return std::ranges::any_of(theirs.required, is_never_written) ||
         std::ranges::any_of(ours.names, tells_apart);
}

}  // namespace cria::grammar
