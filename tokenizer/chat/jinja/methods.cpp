// Python's methods of strings, lists and dicts. transformers allows none that changes its object.

#include <algorithm>

#include "engine/base/utf8.h"
#include "tokenizer/chat/jinja/builtins.h"
#include "tokenizer/chat/jinja/operators.h"
#include "tokenizer/chat/jinja/printing.h"
#include "tokenizer/chat/jinja/strings.h"

namespace cria::chat {
namespace {

using enum Value::Kind;

template <Case Style>
Value with_case(const Call& call) {
  return change_case(call.alone().text(), Style, call.budget);
}

template <Side Where>
Value strip_at(const Call& call) {
  return strip(call.self.text(), Where, call.bind({{"chars", Value::none()}})[0]);
}

template <Side From>
Value split_from(const Call& call) {
  const auto [separator, most] = call.bind({{"sep", Value::none()}, {"maxsplit", -1}});
  return split(call.self.text(), separator, most.integer(), From, call.budget);
}

Value lines(const Call& call) {
  return split_lines(call.self.text(), call.bind({{"keepends", false}})[0].is_true(), call.budget);
}

bool has_at(Side side, const Text& text, const Text& part) {
  return side == Side::left ? text.view().starts_with(part.view())
                            : text.view().ends_with(part.view());
}

template <Side Where>
Value has_affix(const Call& call) {
  const auto [affix] = call.bind({{"affix"}});
  if (!affix.is(tuple)) return has_at(Where, call.self.text(), affix.text());
  return std::ranges::any_of(affix.items(), [&](const Value& one) {
    call.budget.spend(Budget::kCharacter + one.text().size());
    return has_at(Where, call.self.text(), one.text());
  });
}

template <Side Where>
Value remove_affix(const Call& call) {
  const auto [affix] = call.bind({{"affix"}});
  const Text& text = call.self.text();
  const size_t cut = has_at(Where, text, affix.text()) ? affix.text().size() : 0;
  return Where == Side::left ? text.slice(cut, text.size()) : text.slice(0, text.size() - cut);
}

template <Side From>
Value find_from(const Call& call) {
  const auto [part] = call.bind({{"sub"}});
  const std::string_view text = call.self.text().view();
  const std::vector<size_t> found = find_all(text, part.text().view(), 1, From, call.budget);
  return found.empty() ? Value(-1) : Value(count_characters(text.substr(0, found[0])));
}

Value count_parts(const Call& call) {
  const auto [part] = call.bind({{"sub"}});
  return find_all(call.self.text().view(), part.text().view(), -1, Side::left, call.budget).size();
}

Value replace_parts(const Call& call) {
  const auto [old, fresh, most] = call.bind({{"old"}, {"new"}, {"count", -1}});
  return replace(call.self.text(), old.text(), fresh.text(), most.integer(), call.budget);
}

Value join_items(const Call& call) {
  const Value parts = iterate(call.bind({{"iterable"}})[0], call.budget);
  Text out;
  for (size_t i = 0; i < parts.items().size(); ++i) {
    if (i > 0) out.append(call.self.text());
    out.append(parts.items()[i].text());
  }
  return out;
}

Value format_fields(const Call& call) { return format_braces(call); }

Value dict_get(const Call& call) {
  const auto [key, fallback] = call.bind({{"key"}, {"default", Value::none()}});
  const Value* found = call.self.dict().find(key);
  return found != nullptr ? *found : fallback;
}

Value dict_keys(const Call& call) { return {iterate(call.alone(), call.budget).items(), view}; }
Value dict_items(const Call& call) { return {pairs_of(call.alone().dict()), view}; }

Value dict_values(const Call& call) {
  Items items;
  for (const Dict::Entry& entry : call.alone().dict().entries()) items.push_back(entry.second);
  return {std::move(items), view};
}

Value count_items(const Call& call) {
  const Value wanted = call.bind({{"value"}})[0];
  return std::ranges::count_if(call.self.items(), [&](const Value& item) {
    return compare("==", item, wanted, call.budget);
  });
}

Value index_of(const Call& call) {
  const auto [wanted] = call.bind({{"value"}});
  const Items& items = call.self.items();
  for (size_t i = 0; i < items.size(); ++i) {
    if (compare("==", items[i], wanted, call.budget)) return i;
  }
  fail("the list does not hold that value");
}

Value cycle(const Call& call) {
  if (call.positional.empty()) fail("cycle needs some values");
  return call.positional[call.self.loop().index % call.positional.size()];
}

constexpr Named kOfStrings[] = {
    {"capitalize", with_case<Case::capitalized>},
    {"count", count_parts},
    {"endswith", has_affix<Side::right>},
    {"find", find_from<Side::left>},
    {"format", format_fields},
    {"join", join_items},
    {"lower", with_case<Case::lower>},
    {"lstrip", strip_at<Side::left>},
    {"removeprefix", remove_affix<Side::left>},
    {"removesuffix", remove_affix<Side::right>},
    {"replace", replace_parts},
    {"rfind", find_from<Side::right>},
    {"rsplit", split_from<Side::right>},
    {"rstrip", strip_at<Side::right>},
    {"split", split_from<Side::left>},
    {"splitlines", lines},
    {"startswith", has_affix<Side::left>},
    {"strip", strip_at<Side::both>},
    {"title", with_case<Case::python_title>},
    {"upper", with_case<Case::upper>},
};
constexpr Named kOfDicts[] = {
    {"get", dict_get}, {"items", dict_items}, {"keys", dict_keys}, {"values", dict_values}};
constexpr Named kOfLists[] = {{"count", count_items}, {"index", index_of}};
constexpr Named kOfLoops[] = {{"cycle", cycle}};

}  // namespace

const Named* find_method(const Value& object, std::string_view name) {
  if (object.is(string)) return find_in(kOfStrings, name);
  if (object.is(dict)) return find_in(kOfDicts, name);
  if (object.is(list) || object.is(tuple)) return find_in(kOfLists, name);
  return object.is(loop) ? find_in(kOfLoops, name) : nullptr;
}

}  // namespace cria::chat
