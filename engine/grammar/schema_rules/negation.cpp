#include "engine/grammar/schema_rules/negation.h"

#include <algorithm>

namespace cria::grammar {
namespace {

/// A `oneOf` is also failed by passing any two of its branches.
constexpr size_t kMaxPairedBranches = 8;

/// Collects the ways in which the values of one type in `ours` can fail `theirs`.
class WaysToFail {
 public:
  WaysToFail(const Conjunction& ours, const Conjunction& theirs, Rules& rules,
             Conjunctions& conjunctions, Alternatives& alternatives)
      : ours_(ours),
        theirs_(theirs),
        rules_(rules),
        conjunctions_(conjunctions),
        alternatives_(alternatives) {}

  /// Nothing if `ours` cannot be narrowed: all of its values fail, or masks cannot tell which do.
  std::optional<std::vector<Conjunction>> find() && {
    // What `ours` passes too cannot be failed.
    std::ranges::copy_if(theirs_.schemas, std::back_inserter(schemas_), [&](const Schema* schema) {
      return std::ranges::count(ours_.schemas, schema) == 0;
    });
    rules_.spend(theirs_.schemas.size() * ours_.schemas.size() / 4);
    for (const Schema* schema : schemas_) {
      if (schema->listed != nullptr) add_unlisted(*schema->listed);
      if ((ours_.types & kNumber) != 0) add_numbers(*schema);
      if (ours_.types == kString) add_strings(*schema);
      if (ours_.types == kArray) add_arrays(*schema);
    }
    if (ours_.types == kObject) add_objects();
    for (const Choice& choice : theirs_.choices) add_choice(choice);
    for (const Schema* schema : theirs_.excluded) add_way(schema);
    if (is_unnarrowed_) return std::nullopt;
    std::erase_if(ways_, [&](const Conjunction& way) { return alternatives_.is_empty(way); });
    if (ours_.types == kObject && ways_.empty()) add_unasked_keys();
    return std::move(ways_);
  }

 private:
  Conjunction& add_way(const Schema* schema = nullptr) {
    rules_.spend(4 * ours_.weight());
    conjunctions_.add(ways_.emplace_back(ours_), schema);
    return ways_.back();
  }

  void add_derived(const std::string& identity, Schema schema) {
    schema.constrained = (ours_.types & kNumber) != 0 ? kNumber : ours_.types;
    add_way(conjunctions_.derive(identity, schema));
  }

  /// Whether some value of `values` may fail `schema`.
  bool may_fail(Conjunction values, const Schema* schema) {
    conjunctions_.add(values, conjunctions_.opposite(schema));
    return !alternatives_.has_no_alternative(values);
  }

  void add_counts_outside(Range Schema::* member, Range range) {
    const auto add_count = [&](Range count) {
      Schema counted;
      counted.*member = count;
      add_derived(fmt::format("count {} {} {}", ours_.types, count.min, count.max), counted);
    };
    constexpr int kHighestMin = 1000;  // since a minimum is always masked
    if (range.min > 0) add_count({.max = range.min - 1});
    if (range.max >= ours_.range(member).max) return;
    if (range.max < kHighestMin) return add_count({.min = range.max + 1});
    is_unnarrowed_ = true;
  }

  void add_unlisted(const ValueList& list) {
    Conjunction& way = add_way();
    way.avoided_values.insert(list.fingerprints.begin(), list.fingerprints.end());
    rules_.spend(way.weight());
  }

  void add_numbers(const Schema& schema) {
    is_unnarrowed_ |= schema.divisor.has_value();
    for (const Bound& bound : schema.bounds) {
      add_derived(fmt::format("beyond {}", fmt::ptr(&bound)),
                  {.bounds = {{bound.value, !bound.is_lower, !bound.is_exclusive}}});
    }
  }

  void add_strings(const Schema& schema) {
    add_counts_outside(&Schema::length, schema.length);
    if (schema.pattern != nullptr) add_way().avoided_patterns.push_back(schema.pattern);
    const auto has_its_format = [&](const Schema* own) { return own->format == schema.format; };
    is_unnarrowed_ |=
        schema.format != nullptr && std::ranges::none_of(ours_.schemas, has_its_format);
  }

  void add_arrays(const Schema& schema) {
    add_counts_outside(&Schema::item_count, schema.item_count);
    const auto is_unique = [](const Schema* own) { return own->has_unique_items; };
    is_unnarrowed_ |= schema.unevaluated_items != nullptr ||
                      (schema.has_unique_items && std::ranges::none_of(ours_.schemas, is_unique));
    for (size_t i = 0; i < schema.tuple.size(); ++i) {
      if (!may_fail(conjunctions_.item(ours_, i), schema.tuple[i])) continue;
      rules_.spend(4 * i);
      Schemas tuple(i, conjunctions_.anything());
      tuple.push_back(conjunctions_.opposite(schema.tuple[i]));
      add_derived(fmt::format("item {} fails {}", i, fmt::ptr(schema.tuple[i])),
                  {.item_count = {.min = static_cast<int>(i) + 1}, .tuple = std::move(tuple)});
    }
    if (const Schema* items = schema.other_items;
        items != nullptr &&
        (conjunctions_.tuple_size(ours_) > 0 || may_fail(conjunctions_.item(ours_, 0), items))) {
      const int fewest = static_cast<int>(schema.tuple.size()) + 1;
      add_derived(fmt::format("one of {} items fails {}", fewest, fmt::ptr(items)),
                  {.item_count = {.min = fewest}, .contained = conjunctions_.opposite(items)});
    }
    if (schema.contained == nullptr) return;
    const auto add_contained = [&](Range count) {
      add_derived(
          fmt::format("contains {} {} {}", fmt::ptr(schema.contained), count.min, count.max),
          {.contained = schema.contained, .contained_count = count});
    };
    const auto [min, max] = schema.contained_count;
    if (min > 0) add_contained({.max = min - 1});
    if (max != kUnbounded) add_contained({.min = max + 1});
  }

  void add_objects() {
    properties_ = conjunctions_.properties(ours_);
    has_other_keys_ = !properties_.patterns.empty() ||
                      (properties_.is_open && !conjunctions_.property(ours_, {}).has_no_type());
    for (const Schema* schema : schemas_) {
      for (const std::string_view name : schema->required) {
        if (properties_.always_written.contains(name)) continue;
        is_unnarrowed_ |= !has_other_keys_ && !properties_.named.contains(name);
        if (is_unnarrowed_) return;
        const Schema* nothing = conjunctions_.derive("nothing", {.types = 0});
        add_derived(fmt::format("lacks {}", name),
                    {.names = {name}, .properties = {{name, nothing}}});
      }
      add_counts_outside(&Schema::property_count, schema->property_count);
      is_unnarrowed_ |= has_other_keys_ && binds_other_keys(*schema);
    }
    if (is_unnarrowed_) return;
    for (const std::string_view name : properties_.names) add_failing_property(name);
    if (has_other_keys_) add_their_properties();
  }

  bool binds_other_keys(const Schema& schema) {
    return schema.keys != nullptr || !schema.pattern_properties.empty() ||
           schema.unevaluated_properties != nullptr ||
           (schema.other_properties != nullptr && may_fail({}, schema.other_properties));
  }

  void add_their_properties() {
    for (const std::string_view name : conjunctions_.properties(theirs_).names) {
      if (!properties_.named.contains(name)) add_failing_property(name);
    }
  }

  void add_failing_property(std::string_view name) {
    const Conjunction value = conjunctions_.property(ours_, conjunctions_.key(ours_, name));
    const Key key = conjunctions_.key(theirs_, name);
    for (const Schema* schema : schemas_) {
      // Which keys are left to `unevaluatedProperties` depends on the branches that pass.
      if ((schema->keys != nullptr && conjunctions_.passes(*schema->keys, name) != true) ||
          (schema->unevaluated_properties != nullptr && !schema->properties.contains(name))) {
        add_derived(fmt::format("has {}", name), {.required = {name}});
      }
      for (const Schema* asked : conjunctions_.applying(*schema, key)) {
        if (!may_fail(value, asked)) continue;
        add_derived(fmt::format("{} is failed by {}", fmt::ptr(asked), name),
                    {.names = {name},
                     .properties = {{name, conjunctions_.opposite(asked)}},
                     .required = {name}});
      }
    }
  }

  /// An object gets keys that `ours` does not ask for only if it has no other way to fail.
  void add_unasked_keys() {
    if (has_other_keys_ || conjunctions_.property(ours_, {}).has_no_type()) return;
    add_their_properties();
    if (std::ranges::any_of(schemas_, [&](const Schema* its) { return binds_other_keys(*its); })) {
      const int fewest = static_cast<int>(properties_.always_written.size()) + 1;
      add_derived(
          fmt::format("other keys {}", fewest),
          {.property_count = {.min = fewest}, .other_properties = conjunctions_.anything()});
    }
  }

  void add_choice(const Choice& choice) {
    if (is_unnarrowed_ || std::ranges::count(schemas_, choice.owner) == 0) return;
    if (choice.kind == Choice::Kind::conditional) {
      const auto& [condition, then, otherwise] = choice.owner->conditionals[choice.index];
      if (then != nullptr) add_way(condition).excluded.push_back(then);
      if (otherwise != nullptr) exclude(add_way(), {otherwise, condition});
      return;
    }
    if (choice.kind == Choice::Kind::any_of) return exclude(add_way(), choice.owner->any_of);
    const Schemas& parts = choice.owner->one_of;
    is_unnarrowed_ = parts.size() > kMaxPairedBranches;
    if (is_unnarrowed_) return;
    exclude(add_way(), parts);
    for (size_t i = 0; i < parts.size(); ++i) {
      for (size_t j = 0; j < i; ++j) conjunctions_.add(add_way(parts[j]), parts[i]);
    }
  }

  void exclude(Conjunction& way, const Schemas& schemas) {
    rules_.spend(2 * schemas.size());
    way.excluded.insert(way.excluded.end(), schemas.begin(), schemas.end());
  }

  const Conjunction& ours_;
  const Conjunction& theirs_;
  Rules& rules_;
  Conjunctions& conjunctions_;
  Alternatives& alternatives_;
  Schemas schemas_;  // those of theirs that are not ours too
  Properties properties_;
  bool has_other_keys_ = false;
  std::vector<Conjunction> ways_;
  bool is_unnarrowed_ = false;
};

}  // namespace

std::vector<Conjunction> failing(const Conjunction& all, const Schema& schema, Rules& rules,
                                 Conjunctions& conjunctions, Alternatives& alternatives) {
  const Conjunction theirs = conjunctions.of({&schema});
  std::vector<Conjunction> found{all};  // first, the types that are not narrowed
  for (const Types type : {kBoolean, kNumber, kString, kArray, kObject}) {
    if ((type & all.types & theirs.types) == 0) continue;
    rules.spend(2 * all.weight());
    Conjunction ours = all;
    ours.types &= type & theirs.types;
    Conjunction both = ours;
    conjunctions.add(both, &schema);
    if (alternatives.is_empty(both)) continue;
    auto ways = WaysToFail(ours, theirs, rules, conjunctions, alternatives).find();
    if (!ways) continue;
    found[0].types &= ~ours.types;
    std::ranges::move(*ways, std::back_inserter(found));
  }
  return found;
}

}  // namespace cria::grammar
