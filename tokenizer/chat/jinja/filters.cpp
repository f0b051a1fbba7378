// Jinja's filters on strings and numbers, and transformers' own tojson.

#include <algorithm>
#include <cmath>

#include "engine/base/parsing.h"
#include "tokenizer/chat/jinja/builtins.h"
#include "tokenizer/chat/jinja/operators.h"
#include "tokenizer/chat/jinja/printing.h"
#include "tokenizer/chat/jinja/strings.h"

namespace cria::chat {
namespace {

using enum Value::Kind;

Value as_string(const Call& call) { return to_text(call.alone(), call.budget); }
Value as_safe(const Call& call) { return Value::markup(to_text(call.alone(), call.budget)); }
Value escaped(const Call& call) { return Value::markup(to_markup(call.alone(), call.budget)); }

template <Case Style>
Value in_case(const Call& call) {
  return change_case(to_text(call.alone(), call.budget), Style, call.budget);
}

Value trim(const Call& call) {
  const auto [characters] = call.bind({{"chars", Value::none()}});
  return strip(to_text(call.self, call.budget), Side::both, characters);
}

Value replaced(const Call& call) {
  const auto [old, fresh, count] = call.bind({{"old"}, {"new"}, {"count", Value::none()}});
  Budget& budget = call.budget;
  return replace(to_text(call.self, budget), to_text(old, budget), to_text(fresh, budget),
                 count.is(none) ? -1 : count.integer(), budget);
}

Value formatted(const Call& call) {
  if (!call.keywords.empty()) throw unsupported("the filter \"format\" with named values");
  return format_percent(to_text(call.self, call.budget), call.positional, call.budget);
}

Text indentation(const Value& width, Budget& budget) {
  if (width.is(string)) return width.text();
  return calculate("*", Text(" "), width, budget).text();
}

Value indent(const Call& call) {
  const auto [width, first, blank] = call.bind({{"width", 4}, {"first", false}, {"blank", false}});
  const Text margin = indentation(width, call.budget);
  Text text = call.self.text();
  text.append("\n");
  const Items lines = split_lines(text, /*keep_ends=*/false, call.budget);
  Text out;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i > 0) out.append("\n");
    if (i == 0 ? first.is_true() : blank.is_true() || lines[i].is_true()) out.append(margin);
    out.append(lines[i].text());
  }
  return out;
}

Value as_json(const Call& call) {
  const auto [ensure_ascii, width, separators, sort_keys] =
      call.bind({{"ensure_ascii", false},
                 {"indent", Value::none()},
                 {"separators", Value::none()},
                 {"sort_keys", false}});
  JsonStyle style{.ensure_ascii = ensure_ascii.is_true(), .sort_keys = sort_keys.is_true()};
  if (!width.is(none)) {
    style.indent = indentation(width, call.budget);
    style.comma = Text(",");
  }
  if (!separators.is(none)) {
    if (separators.items().size() != 2) fail("tojson needs two separators");
    style.comma = to_text(separators.items()[0], call.budget);
    style.colon = to_text(separators.items()[1], call.budget);
  }
  return to_json(call.self, style, call.budget);
}

Value or_default(const Call& call) {
  const auto [fallback, if_false] = call.bind({{"default_value", Text()}, {"boolean", false}});
  const bool absent = if_false.is_true() ? !call.self.is_true() : call.self.is(undefined);
  return absent ? fallback : call.self;
}

/// The number that a value is or spells, else none.
Value number_in(const Value& value) {
  if (value.is_number()) return value;
  if (value.is(undefined)) fail("cannot make a number of {}", value.describe());
  if (!value.is(string)) return Value::none();
  const std::string_view text = value.text().view();
  const Range kept = stripped(text, Side::both);
  std::string_view digits = text.substr(kept.begin, kept.end - kept.begin);
  if (digits.starts_with('+')) digits.remove_prefix(1);
  if (const auto whole = parse_number<int64_t>(digits)) return *whole;
  if (const auto number = parse_number<double>(digits)) return *number;
  return Value::none();
}

Value as_integer(const Call& call) {
  const auto [fallback] = call.bind({{"default", 0}});
  const Value number = number_in(call.self);
  return number.is(none) || std::isnan(number.real()) ? fallback : whole_part(number);
}

Value as_real(const Call& call) {
  const auto [fallback] = call.bind({{"default", 0.0}});
  const Value number = number_in(call.self);
  return number.is(none) ? fallback : number.real();
}

Value absolute(const Call& call) {
  return std::signbit(call.alone().real()) ? negate(call.self) : negate(negate(call.self));
}

Value rounded(const Call& call) {
  const auto [precision, method] = call.bind({{"precision", 0}, {"method", Text("common")}});
  const int64_t digits = precision.integer();
  if (digits < 0 || digits > 20) throw unsupported("rounding to other than 0 to 20 places");
  const double number = call.self.real();
  const double scale = std::pow(10.0, static_cast<double>(digits));
  if (method.text().view() == "ceil") return std::ceil(number * scale) / scale;
  if (method.text().view() == "floor") return std::floor(number * scale) / scale;
  if (method.text().view() != "common") fail("round's method must be common, ceil or floor");
  // Through decimal digits, since scaling would move a number that is just short of a half.
  return call.self.is_whole() ? call.self
                              : number_in(Text(fmt::format("{:.{}f}", number, digits))).real();
}

constexpr Named kFilters[] = {
    {"abs", absolute},
    {"capitalize", in_case<Case::capitalized>},
    {"d", or_default},
    {"default", or_default},
    {"e", escaped},
    {"escape", escaped},
    {"float", as_real},
    {"format", formatted},
    {"indent", indent},
    {"int", as_integer},
    {"lower", in_case<Case::lower>},
    {"replace", replaced},
    {"round", rounded},
    {"safe", as_safe},
    {"string", as_string},
    {"title", in_case<Case::jinja_title>},
    {"tojson", as_json},
    {"trim", trim},
    {"upper", in_case<Case::upper>},
};

}  // namespace

Value apply_filter(const Call& call) {
  const Named* filter = find_in(kFilters, call.name);
  if (filter == nullptr) filter = find_sequence_filter(call.name);
  if (filter == nullptr) throw unsupported("the filter " + quote(call.name));
  return call.run(filter->builtin);
}

}  // namespace cria::chat
