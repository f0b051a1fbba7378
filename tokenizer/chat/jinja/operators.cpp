#include "tokenizer/chat/jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <compare>
#include <list>

#include "tokenizer/chat/jinja/printing.h"
#include "tokenizer/chat/jinja/strings.h"

namespace cria::chat {
namespace {

using enum Value::Kind;

void refuse_overflow(bool overflowed) {
  if (overflowed) throw unsupported("an integer beyond 64 bits");
}

int64_t power(int64_t base, int64_t exponent) {
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) refuse_overflow(__builtin_mul_overflow(result, base, &result));
    if (exponent > 1) refuse_overflow(__builtin_mul_overflow(base, base, &base));
  }
  return result;
}

int64_t on_integers(std::string_view symbol, int64_t a, int64_t b) {
  int64_t result = 0;
  if (symbol == "+") {
    refuse_overflow(__builtin_add_overflow(a, b, &result));
  } else if (symbol == "-") {
    refuse_overflow(__builtin_sub_overflow(a, b, &result));
  } else if (symbol == "*") {
    refuse_overflow(__builtin_mul_overflow(a, b, &result));
  } else if (symbol == "**") {
    result = power(a, b);
  } else if (b == -1) {  // the least integer would trap
    result = symbol == "%" ? 0 : on_integers("-", 0, a);
  } else {
    // Python rounds a quotient down, where C++ rounds it towards zero.
    const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    result = symbol == "%" ? a % b + (rounded_up ? b : 0) : a / b - (rounded_up ? 1 : 0);
  }
  return result;
}

double on_reals(std::string_view symbol, double a, double b) {
  if (symbol == "+") return a + b;
  if (symbol == "-") return a - b;
  if (symbol == "*") return a * b;
  if (symbol == "/") return a / b;
  if (symbol == "**") return std::pow(a, b);
  double rest = std::fmod(a, b);
  if (rest != 0 && (rest < 0) != (b < 0)) rest += b;
  return symbol == "%" ? std::copysign(rest, b) : std::round((a - rest) / b);
}

Value on_numbers(std::string_view symbol, const Value& a, const Value& b) {
  refuse_overflow(a.is_long_integer() || b.is_long_integer());
  if ((symbol[0] == '/' || symbol == "%") && !b.is_true()) fail("division by zero");
  if (a.is(real) || b.is(real) || symbol == "/" || (symbol == "**" && b.integer() < 0)) {
    return on_reals(symbol, a.real(), b.real());
  }
  return on_integers(symbol, a.integer(), b.integer());
}

bool is_sequence(const Value& value) {
  return value.is(string) || value.is(list) || value.is(tuple);
}

Value repeat(const Value& sequence, int64_t times, Budget& budget) {
  if (!sequence.is_true()) return sequence;
  Text text;
  Items items;
  for (int64_t i = 0; i < times; ++i) {
    budget.spend(Budget::kCharacter);
    if (sequence.is(string)) {
      budget.spend(sequence.text().size());
      text.append(sequence.text());
    } else {
      budget.spend(sequence.items().size() * Budget::kCharacter);
      require_room(items.size() + sequence.items().size());
      items.insert(items.end(), sequence.items().begin(), sequence.items().end());
    }
  }
  return sequence.is(string) ? Value(std::move(text)) : Value(std::move(items), sequence.kind());
}

std::partial_ordering order_numbers(const Value& a, const Value& b) {
  if (a.is_whole() && b.is_whole()) return a.integer() <=> b.integer();
  return a.real() <=> b.real();
}

bool equal(const Value& a, const Value& b, Budget& budget) {
  budget.spend(Budget::kCharacter);
  if (!a.spelling().empty() && !b.spelling().empty()) {
    budget.spend(a.spelling().size());
    return a.spelling() == b.spelling();
  }
  if (a.is_number() && b.is_number()) return std::is_eq(order_numbers(a, b));
  if (a.kind() != b.kind()) return false;
  if (a.is(undefined) || a.is_same_object(b)) return true;
  if (a.is(string)) {
    if (a.text().size() == b.text().size()) budget.spend(a.text().size());
    return a.text().view() == b.text().view();
  }
  if (a.is(dict)) {
    const auto is_in_b = [&](const Dict::Entry& entry) {
      budget.spend(Budget::kOperation + (entry.first.is(string) ? entry.first.text().size() : 0));
      const Value* other = b.dict().find(entry.first);
      return other != nullptr && equal(entry.second, *other, budget);
    };
    return length_of(a) == length_of(b) && std::ranges::all_of(a.dict().entries(), is_in_b);
  }
  return a.has_items() && !a.is(generator) &&
         std::equal(a.items().begin(), a.items().end(), b.items().begin(), b.items().end(),
                    [&](const Value& x, const Value& y) { return equal(x, y, budget); });
}

std::partial_ordering order(const Value& a, const Value& b, Budget& budget) {
  budget.spend(Budget::kOperation);
  if (a.is_number() && b.is_number()) return order_numbers(a, b);
  if (a.kind() != b.kind() || !is_sequence(a)) {
    fail("cannot compare {} with {}", a.describe(), b.describe());
  }
  if (a.is(string)) {
    budget.spend(std::min(a.text().size(), b.text().size()));
    return a.text().view() <=> b.text().view();
  }
  const Items& x = a.items();
  const Items& y = b.items();
  for (size_t i = 0; i < x.size() && i < y.size(); ++i) {
    if (!equal(x[i], y[i], budget)) return order(x[i], y[i], budget);
  }
  return x.size() <=> y.size();
}

bool contains(const Value& whole, const Value& part, Budget& budget) {
  if (part.is(string)) budget.spend(part.text().size());
  if (whole.is(dict)) return whole.dict().find(part) != nullptr;
  if (whole.is(string)) {
    budget.spend(whole.text().size());
    return !find_all(whole.text().view(), part.text().view(), 1, Side::left, budget).empty();
  }
  const Value listed = iterate(whole, budget);
  return std::ranges::any_of(listed.items(),
                             [&](const Value& item) { return equal(item, part, budget); });
}

}  // namespace

Value calculate(std::string_view symbol, const Value& left, const Value& right, Budget& budget) {
  const bool joins = symbol == "+" && is_sequence(left) && left.kind() == right.kind();
  if (joins && (left.is_markup() || right.is_markup())) {
    Text text = to_markup(left, budget);
    text.append(to_markup(right, budget));
    return Value::markup(std::move(text));
  }
  if (symbol == "~" || (joins && left.is(string))) {
    Text text = left.is(string) ? left.text() : to_text(left, budget);  // the result is charged
    print(right, text, budget);
    return text;
  }
  if (joins) {
    Items items = left.items();
    items.insert(items.end(), right.items().begin(), right.items().end());
    return {std::move(items), left.kind()};
  }
  if (left.is_number() && right.is_number()) return on_numbers(symbol, left, right);
  if (symbol == "*" && is_sequence(left)) return repeat(left, right.integer(), budget);
  if (symbol == "*" && is_sequence(right)) return repeat(right, left.integer(), budget);
  if (symbol == "%" && left.is(string)) {
    return format_percent(left.text(), right.is(tuple) ? right.items() : Items(1, right), budget);
  }
  fail("cannot apply {} to {} and {}", symbol, left.describe(), right.describe());
}

bool compare(std::string_view symbol, const Value& left, const Value& right, Budget& budget) {
  if (symbol == "==" || symbol == "!=") return equal(left, right, budget) == (symbol == "==");
  if (symbol.ends_with("in")) return contains(right, left, budget) == (symbol == "in");
  const std::partial_ordering result = order(left, right, budget);
  if (std::is_eq(result)) return symbol.ends_with('=');
  return symbol.starts_with('<') ? std::is_lt(result) : std::is_gt(result);
}

Value negate(const Value& number) {
  refuse_overflow(number.is_long_integer());
  return number.is(real) ? Value(-number.real()) : Value(on_integers("-", 0, number.integer()));
}

int64_t whole_part(const Value& number) {
  if (!number.is(real)) return number.integer();
  refuse_overflow(!(std::fabs(number.real()) < 0x1p63));
  return static_cast<int64_t>(number.real());
}

void sort_by_first(std::vector<Dict::Entry>& entries, bool reverse, Budget& budget) {
  // A list's sort stays in bounds even if NaN makes the order inconsistent.
  std::list<Dict::Entry> sorted(entries.begin(), entries.end());
  sorted.sort([&](const Dict::Entry& a, const Dict::Entry& b) {
    return compare(reverse ? ">" : "<", a.first, b.first, budget);
  });
  entries.assign(sorted.begin(), sorted.end());
}

}  // namespace cria::chat
