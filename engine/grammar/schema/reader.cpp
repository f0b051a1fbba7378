#include "engine/grammar/schema/reader.h"

#include <algorithm>
#include <cmath>

#include "engine/grammar/schema/numbers.h"
#include "engine/grammar/schema/strings.h"

namespace cria::grammar {
namespace {

constexpr int kMaxCountedItems = 10'000;

/// For a value of `enum` or `const`. Those beyond int64 are refused, so that format needs no check.
bool breaks_int32(const Conjunction& all, JsonView value) {
  if ((type_of(value) & kNumber) == 0 ||
      (value.as<double>() >= INT32_MIN && value.as<double>() <= INT32_MAX))
    return false;
  return std::ranges::any_of(all.schemas, [](const Schema* schema) {
    const auto format = schema->find("format");
    return format && format->as<std::string_view>() == "int32";
  });
}

bool is_before_draft_6(const Schema& root) {
  const auto uri = root.find("$schema");
  if (!uri || !uri->is(JsonView::Kind::string)) return false;
  return uri->as<std::string_view>().find("/draft-03/") != std::string_view::npos ||
         uri->as<std::string_view>().find("/draft-04/") != std::string_view::npos;
}

/// Each conjunction of schemas becomes a rule. Within an object or array, an optional space follows
/// each of JSON's tokens but the last.
class SchemaReader {
 public:
  SchemaReader(Rules& rules, SchemaDocument& document)
      : rules_(rules),
        document_(document),
        numbers_(rules, !is_before_draft_6(document.root())),
        strings_(rules),
        space_(rules.repeat(rules.text(" "), 0, 1)),
        comma_(rules.sequence({rules.text(","), space_})) {}

  Expression read() {
    Conjunction all;
    document_.add(all, &document_.root());
    const Expression root = refer_to(all);
    while (!pending_.empty()) {
      const auto& [next, reference] = *pending_.back();
      pending_.pop_back();
      Expression body = write(next);
      if (next.takes_null) body = rules_.choice({rules_.text("null"), body});
      rules_.rule_of(reference).body = body;
    }
    return root;
  }

 private:
  using Known = std::map<Conjunction, Expression>;

  Expression refer_to(Conjunction all) {
    // Dropping schemas that are only a `$ref` lets all references to a definition share a rule.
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
    if (!schema.has("$ref")) return false;
    return schema.value.size() == size_t{1} + schema.has("description") + schema.has("default");
  }

  /// The values other than null.
  Expression write(const Conjunction& all) {
    if (all.types == 0) return rules_.choice({});
    if (!all.choices.empty()) return write_choice(all);
    if (const auto values = document_.values(all)) return write_values(all, *values);
    const Types types = all.types;
    std::vector<Expression> kinds;
    if ((types & kBoolean) != 0) {
      kinds.insert(kinds.end(), {rules_.text("true"), rules_.text("false")});
    }
    if ((types & kNumber) != 0) kinds.push_back(numbers_.allowed_by(all, (types & kFraction) == 0));
    if ((types & kString) != 0) kinds.push_back(strings_.allowed_by(all));
    if ((types & kArray) != 0) kinds.push_back(enclose("[", write_items(all), "]"));
    if ((types & kObject) != 0) kinds.push_back(enclose("{", write_properties(all), "}"));
    return rules_.choice(std::move(kinds));
  }

  Expression write_choice(const Conjunction& all) {
    const auto [schema, keyword] = all.choices.back();
    const std::vector<Conjunction> branches = document_.branches(all);
    std::vector<Expression> alternatives;
    for (size_t i = 0; i < branches.size(); ++i) {
      Conjunction branch = branches[i];
      for (size_t j = 0; keyword == "oneOf" && j < branches.size(); ++j) {
        if (i == j) continue;
        // A value must pass exactly one branch. If another passes every string, as one with
        // `properties` and no `type` does, this one can have no string.
        branch.types &= ~branches[j].free_types();
        if (document_.excludes(branches[i], branches[j])) continue;
        schema->fail(keyword, fmt::format("is not supported, since a value might pass both branch "
                                          "{} and branch {}; use \"anyOf\"",
                                          i, j));
      }
      alternatives.push_back(refer_to(branch));
    }
    return rules_.choice(std::move(alternatives));
  }

  Expression write_values(const Conjunction& all, const std::vector<JsonView>& values) {
    const char* keyword = all.with("enum") != nullptr ? "enum" : "const";
    Types types = 0;
    for (const JsonView value : values) types |= type_of(value);
    std::vector<Expression> literals;
    for (const JsonView value : values) {
      if (breaks_int32(all, value)) continue;
      // Beside 1.5, a model that writes "1." may mean 1.0.
      literals.push_back(
          write_literal(value, *all.with(keyword), keyword, (types & kFraction) != 0));
    }
    for (const Schema* schema : all.schemas) refuse_keywords_about(*schema, types, keyword);
    return rules_.choice(std::move(literals));
  }

  Expression write_literal(JsonView value, const Schema& schema, std::string_view keyword,
                           bool is_beside_fractions = false) {
    std::vector<Expression> parts;
    if (value.is(JsonView::Kind::array)) {
      for (JsonView item : value.items()) {
        parts.push_back(spaced(write_literal(item, schema, keyword)));
      }
    } else if (value.is(JsonView::Kind::object)) {
      for (const auto& [key, item] : value.members()) {
        parts.push_back(member(strings_.literal(key), write_literal(item, schema, keyword)));
      }
    } else if (value.is_number() && !is_int64(value) && std::fabs(value.as<double>()) >= 0x1p63) {
      schema.fail(keyword, "holds a number too large to be read exactly");
    } else if (value.is(JsonView::Kind::string)) {
      return strings_.literal(value.as<std::string_view>());
    } else if ((type_of(value) & kNumber) != 0) {
      return numbers_.literal(Number(value), is_int64(value) && !is_beside_fractions);
    } else {
      return rules_.text(value.text());
    }
    std::vector<bool> is_optional(parts.size());
    const Expression contents = rules_.members(std::move(parts), std::move(is_optional), comma_);
    return value.is(JsonView::Kind::array) ? enclose("[", contents, "]")
                                           : enclose("{", contents, "}");
  }

  Expression write_items(const Conjunction& all) {
    const int fewest = all.count("minItems");
    const int most = all.count("maxItems");
    if (fewest > most) all.with("minItems")->fail("minItems", "is above \"maxItems\"");
    if (const char* keyword = most == kUnbounded ? "minItems" : "maxItems";
        all.count(keyword) > kMaxCountedItems) {
      all.with(keyword)->fail(keyword, fmt::format("is above {}", kMaxCountedItems));
    }
    int tuple_size = 0;
    for (const Schema* schema : all.schemas) {
      for (const auto& tuple : {schema->find("prefixItems"), schema->find("items")}) {
        if (!tuple || !tuple->is(JsonView::Kind::array)) continue;
        tuple_size = std::clamp(static_cast<int>(tuple->size()), tuple_size, most);
      }
    }
    const auto item = [&](int index) { return spaced(refer_to(document_.item(all, index))); };
    if (tuple_size == 0) return rules_.repeat(item(0), fewest, most, comma_);

    Expression rest =
        rules_.repeat(rules_.sequence({comma_, item(tuple_size)}), std::max(fewest - tuple_size, 0),
                      most == kUnbounded ? most : most - tuple_size);
    for (int i = tuple_size - 1; i >= 0; --i) {
      rest = i > 0 ? rules_.sequence({comma_, item(i), rest}) : rules_.sequence({item(i), rest});
      if (i >= fewest) rest = rules_.repeat(rest, 0, 1);
    }
    return rest;
  }

  Expression write_properties(const Conjunction& all) {
    const Properties properties = all.properties(rules_);
    const bool allows_other_keys =
        all.with("properties") == nullptr || all.with("additionalProperties") != nullptr;
    const Conjunction others = document_.under(all, "additionalProperties");
    if (properties.names.empty() && allows_other_keys) {
      Conjunction keys = document_.under(all, "propertyNames");
      keys.types &= kString;
      keys.takes_null = false;
      return rules_.repeat(member(refer_to(keys), refer_to(others)), 0, kUnbounded, comma_);
    }
    if (const Schema* schema = all.with("propertyNames")) {
      schema->fail("propertyNames", R"(is not supported beside "properties" or "required")");
    }
    std::vector<Expression> members;
    std::vector<bool> is_optional;
    for (const std::string_view name : properties.names) {
      members.push_back(member(strings_.literal(name), refer_to(document_.property(all, name))));
      is_optional.push_back(!properties.is_always_written(name));
    }
    if (allows_other_keys && (others.types != 0 || others.takes_null)) {
      add_others(member(strings_.other_than(properties.names), refer_to(others)), members,
                 is_optional);
    }
    return rules_.members(std::move(members), std::move(is_optional), comma_);
  }

  /// Allows keys that the schema does not name, but only after the last required key: a model might
  /// otherwise never write that one. From there on they may stand before or after any named key.
  void add_others(Expression other, std::vector<Expression>& members,
                  std::vector<bool>& is_optional) {
    const Expression more = rules_.repeat(rules_.sequence({comma_, other}), 0, kUnbounded);
    for (size_t i = members.size(); i-- > 0;) {
      members[i] = rules_.sequence({members[i], more});
      if (!is_optional[i]) return;
    }
    members.insert(members.begin(), rules_.sequence({other, more}));
    is_optional.push_back(true);  // as are all the rest
  }

  Expression spaced(Expression token) { return rules_.sequence({token, space_}); }

  Expression member(Expression key, Expression value) {
    return rules_.sequence({key, space_, rules_.text(":"), space_, value, space_});
  }

  Expression enclose(const char* open, Expression contents, const char* close) {
    return rules_.sequence({rules_.text(open), space_, contents, rules_.text(close)});
  }

  Rules& rules_;
  SchemaDocument& document_;
  JsonNumbers numbers_;
  JsonStrings strings_;
  Expression space_;
  Expression comma_;
  Known known_;
  std::vector<const Known::value_type*> pending_;  // rules with no body yet
};

}  // namespace

Expression read_json_schema(Rules& rules, SchemaDocument& document) {
  return SchemaReader(rules, document).read();
}

}  // namespace cria::grammar
