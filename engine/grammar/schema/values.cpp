#include "engine/grammar/schema/values.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace cria::grammar {
namespace {

using Kind = JsonView::Kind;

/// From here on a double is whole, and may be the nearest to several integers.
constexpr double kFirstInexact = 0x1p53;

/// Without the sign, for a number that is whole.
std::string whole_digits(const Number& number) {
  return number.digits.empty() ? fmt::format("{:.0f}", std::fabs(number.nearest)) : number.digits;
}

void append_fingerprint(JsonView value, std::string& out) {
  // Inside an array or an object, its length shows where a string ends.
  const auto append_string = [&](std::string_view text) {
    out += fmt::format("{}'{}", text.size(), text);
  };
  const Types type = type_of(value);
  if (type == kString) {
    append_string(value.as<std::string_view>());
  } else if (type == kArray) {
    out += '[';
    for (const JsonView item : value.items()) {
      append_fingerprint(item, out);
      out += ',';
    }
    out += ']';
  } else if (type == kObject) {
    auto members = value.members();
    std::ranges::sort(members, {}, [](const auto& member) { return member.first; });
    out += '{';
    for (const auto& [key, member] : members) {
      append_string(key);
      append_fingerprint(member, out);
      out += ',';
    }
    out += '}';
  } else if (type == kInteger) {
    const Number number(value);
    out += (number.nearest < 0 ? "-" : "") + whole_digits(number);
  } else {
    out += type == kFraction ? fmt::format("{}", value.as<double>()) : value.text();
  }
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

Number::Number(JsonView value) : nearest(value.as<double>()) {
  digits = value.is(Kind::integer) ? value.text() : value.long_number();
  if (digits.find_first_of(".eE") != std::string::npos) digits.clear();
  std::erase(digits, '-');
}

Number::Number(int64_t value) : nearest(static_cast<double>(value)), digits(std::to_string(value)) {
  std::erase(digits, '-');
}

std::partial_ordering Number::operator<=>(const Number& other) const {
  if (nearest != other.nearest || std::fabs(nearest) < kFirstInexact) {
    return nearest <=> other.nearest;
  }
  const auto magnitude = [](const Number& number) {
    const std::string whole = whole_digits(number);
    return std::pair(whole.size(), whole);
  };
  return nearest > 0 ? magnitude(*this) <=> magnitude(other)
                     : magnitude(other) <=> magnitude(*this);
}

bool Number::is_multiple_of(const Number& divisor) const {
  if (divisor.digits.empty()) {
    const double quotient = nearest / divisor.nearest;
    if (std::isfinite(quotient)) return quotient == std::trunc(quotient);
  } else if (!digits.empty() && divisor.nearest < kFirstInexact) {
    uint64_t remainder = 0;
    for (const char digit : digits) {
      remainder = (10 * remainder + (digit - '0')) % static_cast<uint64_t>(divisor.nearest);
    }
    return remainder == 0;
  }
  return std::fmod(nearest, divisor.nearest) == 0;
}

std::string fingerprint(JsonView value) {
  if (value.is(Kind::string)) return kStringMark + value.as<std::string>();
  std::string text;
  append_fingerprint(value, text);
  return text;
}

}  // namespace cria::grammar
