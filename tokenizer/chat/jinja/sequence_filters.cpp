// Jinja's filters on lists and dicts.

#include <algorithm>

#include "tokenizer/chat/jinja/builtins.h"
#include "tokenizer/chat/jinja/operators.h"
#include "tokenizer/chat/jinja/printing.h"
#include "tokenizer/chat/jinja/strings.h"
#include "tokenizer/chat/jinja/subscripts.h"

namespace cria::chat {
namespace {

using enum Value::Kind;

Items items_of(const Call& call) { return iterate(call.self, call.budget).items(); }

/// Follows an `attribute` argument, such as "function.name" or 0. None gives the item itself.
Value follow(Value item, const Value& path, Budget& budget, const Value& fallback = Value::none()) {
  if (path.is(none)) return item;
  if (path.is(string)) budget.spend(path.text().size());
  const Items keys =
      path.is(string) ? split(path.text(), Text("."), -1, Side::left, budget) : Items(1, path);
  for (Value key : keys) {
    budget.spend(4 * Budget::kOperation);
    if (const auto index = key.is(string) ? index_in(key.text().view()) : std::nullopt)
      key = *index;
    item = get_item(item, key, budget);
    if (item.is(undefined) && !fallback.is(none)) item = fallback;
  }
  return item;
}

/// Pairs of a key, by which to sort or compare, and its item.
std::vector<Dict::Entry> keyed(const Items& items, const Value& path, const Value& case_sensitive,
                               Budget& budget) {
  std::vector<Dict::Entry> entries;
  for (const Value& item : items) {
    Value key = follow(item, path, budget);
    if (key.is(string) && !case_sensitive.is_true()) {
      key = change_case(key.text(), Case::lower, budget);
    }
    budget.spend(Budget::kOperation + key.own_bytes());
    entries.emplace_back(std::move(key), item);
  }
  return entries;
}

Items sorted_by_key(std::vector<Dict::Entry> entries, const Value& reverse, Budget& budget) {
  sort_by_first(entries, reverse.is_true(), budget);
  Items items;
  for (Dict::Entry& entry : entries) items.push_back(std::move(entry.second));
  return items;
}

Value sort(const Call& call) {
  const auto [reverse, case_sensitive, path] =
      call.bind({{"reverse", false}, {"case_sensitive", false}, {"attribute", Value::none()}});
  if (path.is(string) && path.text().view().find(',') != std::string::npos) {
    throw unsupported("sorting by several attributes");
  }
  auto entries = keyed(items_of(call), path, case_sensitive, call.budget);
  // Keys are wrapped in lists, as in Jinja, so that equal ones, such as two nones, need no order.
  for (Dict::Entry& entry : entries) entry.first = Items(1, entry.first);
  return sorted_by_key(std::move(entries), reverse, call.budget);
}

Value sort_dict(const Call& call) {
  const auto [case_sensitive, by, reverse] =
      call.bind({{"case_sensitive", false}, {"by", Text("key")}, {"reverse", false}});
  const bool by_value = by.text().view() == "value";
  if (!by_value && by.text().view() != "key") fail("dictsort sorts by key or by value");
  return sorted_by_key(
      keyed(pairs_of(call.self.dict()), by_value ? 1 : 0, case_sensitive, call.budget), reverse,
      call.budget);
}

std::vector<Dict::Entry> keyed_by_arguments(const Call& call) {
  const auto [case_sensitive, path] =
      call.bind({{"case_sensitive", false}, {"attribute", Value::none()}});
  return keyed(items_of(call), path, case_sensitive, call.budget);
}

Value extreme(const Call& call) {
  const std::vector<Dict::Entry> entries = keyed_by_arguments(call);
  if (entries.empty()) return {};
  const Dict::Entry* best = entries.data();
  for (const Dict::Entry& entry : std::span(entries).subspan(1)) {
    if (compare(call.name == "min" ? "<" : ">", entry.first, best->first, call.budget)) {
      best = &entry;
    }
  }
  return best->second;
}

Value unique(const Call& call) {
  Dict seen;
  Items items;
  for (const auto& [key, item] : keyed_by_arguments(call)) {
    call.budget.spend(4 * Budget::kOperation + (key.is(string) ? key.text().size() : 0));
    if (seen.find(key) != nullptr) continue;
    seen.set(key, true);
    items.push_back(item);
  }
  return {std::move(items), generator};
}

Value join(const Call& call) {
  const auto [between, path] = call.bind({{"d", Text()}, {"attribute", Value::none()}});
  const Items items = items_of(call);
  Text out;
  for (size_t i = 0; i < items.size(); ++i) {
    if (i > 0) print(between, out, call.budget);
    print(follow(items[i], path, call.budget), out, call.budget);
  }
  return out;
}

Value sum(const Call& call) {
  auto [path, total] = call.bind({{"attribute", Value::none()}, {"start", 0}});
  for (const Value& item : items_of(call)) {
    total = calculate("+", total, follow(item, path, call.budget), call.budget);
    call.budget.spend(Budget::kOperation + total.own_bytes());
  }
  return total;
}

/// The call of the filter or test that is named by the positional argument at `place`.
Call inner_call(const Call& call, size_t place) {
  if (place >= call.positional.size()) fail("{} needs another argument", call.name);
  return {.budget = call.budget,
          .name = call.positional[place].text().view(),
          .positional = Items(call.positional.begin() + place + 1, call.positional.end()),
          .keywords = call.keywords};
}

Value map(const Call& call) {
  Items items = call.self.is_true() ? items_of(call) : Items();
  if (call.positional.empty()) {
    const auto [path, fallback] = call.bind({{"attribute"}, {"default", Value::none()}});
    for (Value& item : items) item = follow(item, path, call.budget, fallback);
  } else {
    // Each "map" in a row would be a level of recursion.
    if (call.positional.size() > kMaxNesting) fail("map has too many arguments");
    Call filter = inner_call(call, 0);
    for (Value& item : items) {
      filter.self = item;
      item = apply_filter(filter);
      call.budget.spend(item.own_bytes());
    }
  }
  return {std::move(items), generator};
}

/// select, reject, selectattr and rejectattr.
Value select(const Call& call) {
  const size_t test_place = call.name.ends_with("attr") ? 1 : 0;
  if (call.positional.size() < test_place) fail("{} needs an attribute", call.name);
  const Value path = test_place == 1 ? call.positional[0] : Value::none();
  std::optional<Call> test;
  if (call.positional.size() > test_place) test.emplace(inner_call(call, test_place));
  Items kept;
  for (const Value& item : call.self.is_true() ? items_of(call) : Items()) {
    const Value tested = follow(item, path, call.budget);
    if (test) test->self = tested;
    const bool passes = test ? apply_test(*test) : tested.is_true();
    if (passes == call.name.starts_with("select")) kept.push_back(item);
  }
  return {std::move(kept), generator};
}

Value first_or_last(const Call& call) {
  const Value all = call.alone().has_items() ? call.self : iterate(call.self, call.budget);
  if (all.items().empty()) return {};
  return call.name == "first" ? all.items().front() : all.items().back();
}

Value reverse(const Call& call) {
  if (call.alone().is(string)) {
    return get_slice(call.self, Value::none(), Value::none(), -1, call.budget);
  }
  Items items = items_of(call);
  std::reverse(items.begin(), items.end());
  return {std::move(items), call.self.is(generator) ? list : generator};
}

Value pairs(const Call& call) {
  return {call.alone().is(undefined) ? Items() : pairs_of(call.self.dict()), generator};
}

Value length(const Call& call) { return length_of(call.alone()); }
Value as_list(const Call& call) { return iterate(call.alone(), call.budget).items(); }

constexpr Named kSequenceFilters[] = {
    {"count", length},      {"dictsort", sort_dict}, {"first", first_or_last},
    {"items", pairs},       {"join", join},          {"last", first_or_last},
    {"length", length},     {"list", as_list},       {"map", map},
    {"max", extreme},       {"min", extreme},        {"reject", select},
    {"rejectattr", select}, {"reverse", reverse},    {"select", select},
    {"selectattr", select}, {"sort", sort},          {"sum", sum},
    {"unique", unique},
};

}  // namespace

const Named* find_sequence_filter(std::string_view name) { return find_in(kSequenceFilters, name); }

}  // namespace cria::chat
