#include "engine/decoding/grammar/json_schema.h"

#include <algorithm>
#include <cmath>

#include "engine/decoding/grammar/json_scalars.h"
#include "tokenizer/chat/printing.h"

namespace cria::grammar {
namespace {

constexpr int kMaxCountedItems = 10'000;

/// Listed values are held to no other format: int64's range is that of any value that we read.
bool breaks_int32(const Conjunction& all, const Value& value) {
  if ((type_of(value) & kNumber) == 0 || (value.real() >= INT32_MIN && value.real() <= INT32_MAX))
    return false;
  return std::ranges::any_of(all.schemas, [](const Schema* schema) {
    const Value* format = schema->find("format");
    return format != nullptr && format->text().view() == "int32";
  });
}

/// Each conjunction of schemas becomes a rule. Within an object or array, an optional space follows
/// every token but the last.
class SchemaReader {
 public:
  SchemaReader(Rules& rules, std::string_view text)
      : rules_(rules),
        document_(rules, text),
        scalars_(rules),
        space_(rules.repeat(rules.text(" "), 0, 1)),
        comma_(rules.sequence({rules.text(","), space_})) {}

  Expression read() {
    Conjunction all;
    document_.add(all, &document_.root());
    const Expression root = refer_to(all);
    while (!pending_.empty()) {
      const auto& [next, reference] = *pending_.back();
      pending_.pop_back();
      const Expression body = write(next);
      rules_.rule_of(reference).body = body;
    }
    return root;
  }

 private:
  using Known = std::map<Conjunction, Expression>;

  Expression refer_to(Conjunction all) {
    // Without these, every reference to one definition gives the same rule.
    std::erase_if(all.schemas, [](const Schema* schema) { return only_refers(*schema); });
    const auto [found, is_new] = known_.try_emplace(std::move(all));
    if (is_new) {
      const std::vector<const Schema*>& schemas = found->first.schemas;
      std::string name = schemas.empty() ? "it" : "the schema at " + schemas.back()->pointer();
      rules_.spend(200 + 4 * name.size());
      found->second = rules_.declare({std::move(name)});
      pending_.push_back(&*found);
    }
    return found->second;
  }

  static bool only_refers(const Schema& schema) {
    if (schema.find("$ref") == nullptr) return false;
    return std::ranges::all_of(schema.value->dict().entries(), [](const auto& entry) {
      const std::string_view keyword = entry.first.text().view();
      return keyword == "$ref" || keyword == "description" || keyword == "default";
    });
  }

  Expression write(const Conjunction& all) {
    if (all.types == 0) return rules_.choice({});
    if (!all.choices.empty()) return write_choice(all);
    if (const auto values = document_.values(all)) return write_values(all, *values);
    const Types types = all.written_types();
    std::vector<Expression> kinds;
    if ((types & kNull) != 0) kinds.push_back(rules_.text("null"));
    if ((types & kBoolean) != 0) {
      kinds.insert(kinds.end(), {rules_.text("true"), rules_.text("false")});
    }
    if ((types & kNumber) != 0) kinds.push_back(scalars_.number(all, (types & kFraction) == 0));
    if ((types & kString) != 0) kinds.push_back(scalars_.string(all));
    if ((types & kArray) != 0) kinds.push_back(enclose("[", write_items(all), "]"));
    if ((types & kObject) != 0) kinds.push_back(enclose("{", write_properties(all), "}"));
    return rules_.choice(std::move(kinds));
  }

  Expression write_choice(const Conjunction& all) {
    const auto [schema, keyword] = all.choices.back();
    const std::vector<Conjunction> branches = document_.branches(all);
    std::vector<Expression> alternatives;
    for (size_t i = 0; i < branches.size(); ++i) {
      for (size_t j = 0; keyword == "oneOf" && j < branches.size(); ++j) {
        if (i == j || document_.excludes(branches[i], branches[j])) continue;
        schema->fail(keyword, fmt::format("is not supported, since a value might pass both branch "
                                          "{} and branch {}; use \"anyOf\"",
                                          i, j));
      }
      alternatives.push_back(refer_to(branches[i]));
    }
    return rules_.choice(std::move(alternatives));
  }

  Expression write_values(const Conjunction& all, const std::vector<const Value*>& values) {
    const char* keyword = all.with("enum") != nullptr ? "enum" : "const";
    Types types = 0;
    std::vector<Expression> literals;
    for (const Value* value : values) {
      if (breaks_int32(all, *value)) continue;
      types |= type_of(*value);
      literals.push_back(write_literal(*value, *all.with(keyword), keyword));
    }
    for (const Schema* schema : all.schemas) refuse_keywords_about(*schema, types, keyword);
    return rules_.choice(std::move(literals));
  }

  Expression write_literal(const Value& value, const Schema& schema, std::string_view keyword) {
    std::vector<Expression> parts;
    if (value.has_items()) {
      for (const Value& item : value.items()) {
        parts.push_back(spaced(write_literal(item, schema, keyword)));
      }
    } else if (value.is(Value::Kind::dict)) {
      for (const auto& [key, item] : value.dict().entries()) {
        parts.push_back(member(scalar(key), write_literal(item, schema, keyword)));
      }
    } else if (value.is(Value::Kind::real) && std::fabs(value.real()) >= 0x1p63) {
      schema.fail(keyword, "holds a number too large to be read exactly");
    } else {
      return scalar(value);
    }
    std::vector<bool> is_optional(parts.size());
    const Expression contents = rules_.members(std::move(parts), std::move(is_optional), comma_);
    return value.has_items() ? enclose("[", contents, "]") : enclose("{", contents, "}");
  }

  Expression write_items(const Conjunction& all) {
    const int fewest = all.count("minItems");
    const int most = all.count("maxItems");
    if (fewest > most) all.with("minItems")->fail("minItems", "is above \"maxItems\"");
    if (const char* keyword = most == kUnbounded ? "minItems" : "maxItems";
        all.count(keyword) > kMaxCountedItems) {
      all.with(keyword)->fail(keyword, fmt::format("is above {}", kMaxCountedItems));
    }
    int listed = 0;
    for (const Schema* schema : all.schemas) {
      for (const Value* tuple : {schema->find("prefixItems"), schema->find("items")}) {
        if (tuple == nullptr || !tuple->has_items()) continue;
        listed = std::clamp(static_cast<int>(tuple->items().size()), listed, most);
      }
    }
    const auto item = [&](int index) { return spaced(refer_to(document_.item(all, index))); };
    if (listed == 0) return rules_.repeat(item(0), fewest, most, comma_);

    Expression rest =
        rules_.repeat(rules_.sequence({comma_, item(listed)}), std::max(fewest - listed, 0),
                      most == kUnbounded ? most : most - listed);
    for (int i = listed - 1; i >= 0; --i) {
      rest = i > 0 ? rules_.sequence({comma_, item(i), rest}) : rules_.sequence({item(i), rest});
      if (i >= fewest) rest = rules_.repeat(rest, 0, 1);
    }
    return rest;
  }

  Expression write_properties(const Conjunction& all) {
    const Properties properties = all.properties(rules_);
    const bool is_open =
        all.with("properties") == nullptr || all.with("additionalProperties") != nullptr;
    if (properties.names.empty() && is_open) {
      Conjunction keys = document_.under(all, "propertyNames");
      keys.types &= kString;
      const Expression value = refer_to(document_.under(all, "additionalProperties"));
      return rules_.repeat(member(refer_to(keys), value), 0, kUnbounded, comma_);
    }
    if (const Schema* schema = all.with("propertyNames")) {
      schema->fail("propertyNames", R"(is not supported beside "properties" or "required")");
    }
    std::vector<Expression> members;
    std::vector<bool> is_optional;
    for (const std::string_view name : properties.names) {
      members.push_back(member(scalar(chat::Text(name)), refer_to(document_.property(all, name))));
      is_optional.push_back(!properties.is_always_written(name));
    }
    return rules_.members(std::move(members), std::move(is_optional), comma_);
  }

  Expression scalar(const Value& value) {
    chat::Budget budget;
    return rules_.text(std::string(chat::to_json(value, {}, budget).view()));
  }

  Expression spaced(Expression token) { return rules_.sequence({token, space_}); }

  Expression member(Expression key, Expression value) {
    return rules_.sequence({key, space_, rules_.text(":"), space_, value, space_});
  }

  Expression enclose(const char* open, Expression contents, const char* close) {
    return rules_.sequence({rules_.text(open), space_, contents, rules_.text(close)});
  }

  Rules& rules_;
  SchemaDocument document_;
  JsonScalars scalars_;
  Expression space_;
  Expression comma_;
  Known known_;
  std::vector<const Known::value_type*> pending_;  // rules with no body yet
};

}  // namespace

Expression read_json_schema(Rules& rules, std::string_view text) {
  return SchemaReader(rules, text).read();
}

}  // namespace cria::grammar
