#include "engine/grammar/schema/numbers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "engine/grammar/syntax/regex.h"

namespace cria::grammar {
namespace {

/// For plain decimals, masks loosen a bound beyond 1e30 or within 1e-30, which would take many
/// states. The validator still holds a number to it.
constexpr int kFarthestDigit = 30;

/// The magnitude of a number: a point after the first of `digits`, times ten to the `exponent`.
struct Decimal {
  std::string digits;  // with no trailing zero, unless the number is zero
  int exponent = 0;

  explicit Decimal(const Number& number) : digits(number.digits) {
    exponent = static_cast<int>(digits.size()) - 1;
    if (digits.empty()) {
      std::array<char, 32> buffer{};
      const std::to_chars_result written =
          std::to_chars(buffer.data(), buffer.data() + buffer.size(), std::fabs(number.nearest),
                        std::chars_format::scientific);
      digits.assign(buffer.data(), written.ptr);
      exponent = std::stoi(digits.substr(digits.find('e') + 1));
      digits.resize(digits.find('e'));
      std::erase(digits, '.');
    }
    while (digits.size() > 1 && digits.back() == '0') digits.pop_back();
  }

  /// The digits times ten to the `shift`, written without an exponent.
  [[nodiscard]] std::string plain(int shift) const {
    if (shift < 0) return "0." + std::string(-shift - 1, '0') + digits;
    const size_t point = shift + 1;
    if (digits.size() <= point) return digits + std::string(point - digits.size(), '0');
    return digits.substr(0, point) + "." + digits.substr(point);
  }
};

/// A regex for the plain decimals above `digits`, among those with no leading zero.
std::string pattern_above(std::string_view digits, bool or_equal) {
  const size_t point = std::min(digits.find('.'), digits.size());
  std::string pattern = fmt::format(R"(\d{{{},}}(\.\d+)?)", point + 1);
  std::string prefix;
  for (size_t i = 0; i < digits.size(); ++i) {
    if (i != point && digits[i] != '9') {
      pattern += fmt::format("|{}[{}-9]", prefix, digits[i] - '0' + 1);
      pattern += i < point ? fmt::format(R"(\d{{{}}}(\.\d+)?)", point - i - 1) : R"(\d*)";
    }
    prefix += i == point ? R"(\.)" : digits.substr(i, 1);
  }
  if (or_equal) pattern += "|" + prefix;
  if (point == digits.size()) prefix += R"(\.)";
  return fmt::format(R"({}|{}{}\d*)", pattern, prefix, or_equal ? "" : "0*[1-9]");
}

std::string pattern_of_exponent(int exponent) {
  if (exponent == 0) return "[eE][+-]?0+";
  return fmt::format("[eE]{}0*{}", exponent < 0 ? "-" : R"(\+?)", std::abs(exponent));
}

/// A regex for the exponents above `exponent`.
std::string pattern_of_exponents_above(int exponent) {
  const std::string digits = std::to_string(std::abs(exponent));
  const bool is_negative = exponent < 0;
  // Above a negative exponent are the smaller magnitudes, and above another the larger.
  std::string magnitudes = !is_negative        ? fmt::format(R"([1-9]\d{{{},}})", digits.size())
                           : digits.size() > 1 ? fmt::format(R"(\d{{1,{}}})", digits.size() - 1)
                                               : "0";
  for (size_t i = 0; i < digits.size(); ++i) {
    const int low = is_negative ? 0 : digits[i] - '0' + 1;
    const int high = is_negative ? digits[i] - '0' - 1 : 9;
    if (low > high) continue;
    magnitudes +=
        fmt::format(R"(|{}[{}-{}]\d{{{}}})", digits.substr(0, i), low, high, digits.size() - i - 1);
  }
  return is_negative ? fmt::format(R"([eE](\+?\d+|-0*({})))", magnitudes)
                     : fmt::format(R"([eE]\+?0*({}))", magnitudes);
}

}  // namespace

Number::Number(JsonView value) : nearest(value.as<double>()) {
  if (is_int64(value)) exact = value.as<int64_t>();
  digits = value.is(JsonView::Kind::integer) ? value.text() : value.long_number();
  if (digits.find_first_of(".eE") != std::string::npos) digits.clear();
  std::erase(digits, '-');
}

Number::Number(int64_t value)
    : nearest(static_cast<double>(value)), exact(value), digits(std::to_string(value)) {
  std::erase(digits, '-');
}

std::vector<Bound> bounds_of(const Schema& schema) {
  std::vector<Bound> bounds;
  for (const std::string_view keyword :
       {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}) {
    if (const auto value = schema.find(keyword)) {
      bounds.push_back(
          {Number(*value), keyword.ends_with("inimum"), keyword.starts_with("exclusive")});
    }
  }
  const auto format = schema.find("format");
  const std::string_view name = format ? format->as<std::string_view>() : "";
  if (name == "int32" || name == "int64") {
    const int64_t most = name == "int32" ? INT32_MAX : INT64_MAX;
    bounds.push_back({Number(-most - 1), true, false});
    bounds.push_back({Number(most), false, false});
  }
  return bounds;
}

Expression JsonNumbers::allowed_by(const Conjunction& all, bool whole) {
  std::vector<Bound> bounds;
  std::string constraints = whole ? "integer" : "number";
  for (const Schema* schema : all.schemas) {
    for (const Bound& bound : bounds_of(*schema)) {
      const Decimal decimal(bound.value);
      constraints += fmt::format(" {} {} {} {}e{}", bound.is_lower, bound.is_exclusive,
                                 bound.value.nearest < 0, decimal.digits, decimal.exponent);
      bounds.push_back(bound);
      rules_.spend(100);
    }
  }
  const auto [found, is_new] = by_constraints_.try_emplace(constraints);
  if (is_new) {
    const Expression negative =
        rules_.sequence({rules_.text("-"), magnitudes(bounds, true, whole)});
    const Expression body = rules_.choice({magnitudes(bounds, false, whole), negative});
    const std::string name =
        all.schemas.empty() ? "a number" : "the number at " + all.schemas[0]->pointer();
    found->second = rules_.declare({name, body, /*is_shared=*/true});
  }
  return found->second;
}

Expression JsonNumbers::literal(const Number& number, bool whole) {
  const Decimal decimal(number);
  const auto padded = [&](int shift) {
    const std::string digits = decimal.plain(shift);
    const bool has_point = digits.find('.') != std::string::npos;
    if (whole && !has_point) return rules_.text(digits);
    return rules_.sequence({rules_.text(digits), regex(has_point ? "0*" : R"((\.0+)?)")});
  };
  std::vector<Expression> spellings{padded(decimal.exponent)};
  // A long list of integers stays small: only round ones are ever written with an exponent.
  if (!whole || (integers_have_exponents_ && decimal.digits.size() == 1 && decimal.exponent >= 3)) {
    spellings.push_back(rules_.sequence({padded(0), regex(pattern_of_exponent(decimal.exponent))}));
  }
  const Expression magnitude = rules_.choice(std::move(spellings));
  if (number.nearest == 0 && !whole) return rules_.sequence({regex("-?"), magnitude});
  return number.nearest < 0 ? rules_.sequence({rules_.text("-"), magnitude}) : magnitude;
}

/// What may follow the sign. For one sign, each bound is a floor or a ceiling for the magnitude.
Expression JsonNumbers::magnitudes(const std::vector<Bound>& bounds, bool is_negative, bool whole) {
  // Three digits of an exponent reach the limits of a double.
  const std::string exponent = whole ? R"([eE]\+?0?[1-9]\d{0,2})" : R"([eE][+-]?\d{1,3})";
  // A mask must allow "5" below 1, for 5e-1. A limit on the digits before such an exponent keeps a
  // model that meant 5 from adding zeros without end.
  const std::string short_fraction = whole ? "" : R"((\.\d{1,20})?)";
  const std::string one_digit = "[1-9]" + short_fraction;
  const Expression any_plain = regex(whole ? R"(0|[1-9]\d*)" : R"((0|[1-9]\d*)(\.\d+)?)");
  Expression plain = any_plain;
  Expression scientific = regex(one_digit + exponent);
  bool has_ceiling = false;
  for (const auto& [value, is_lower, is_exclusive] : bounds) {
    const bool is_floor = is_lower != is_negative;
    const bool has_other_sign = is_negative ? value.nearest > 0 : value.nearest < 0;
    // Unsigned types read no "-0".
    const bool leaves_minus_zero = whole && is_negative && value.nearest == 0;
    if (!is_floor && (has_other_sign || leaves_minus_zero)) return rules_.choice({});
    if (has_other_sign) continue;
    const bool or_equal = is_floor != is_exclusive;
    const auto apply = [&, keeps = is_floor](Expression numbers, Expression above) {
      return keeps ? rules_.both(numbers, above) : rules_.except(numbers, above);
    };
    plain = apply(plain, plain_above(value, or_equal, is_floor));
    scientific = apply(scientific, scientific_above(value, or_equal));
    has_ceiling |= !is_floor;
  }
  if (whole && !integers_have_exponents_) return plain;
  // After draft 4, 5.0 is an integer too. With its point masked, a model would write 50.
  const std::string zeros = whole ? R"(\.0{1,20})" : "";
  if (plain == any_plain)
    return rules_.sequence({plain, regex("(" + exponent + "|" + zeros + ")?")});

  // The validator checks an exponent after several digits, as in 25e3. Those digits are still
  // limited, so that a model cannot start a number that it is unlikely to finish within bounds.
  const Expression start =
      has_ceiling ? plain
                  : rules_.choice({plain, regex(R"((?![0.]+$)(0|[1-9]\d*))" + short_fraction)});
  const Expression unchecked =
      rules_.sequence({rules_.except(start, regex(one_digit)), regex(exponent)});
  return rules_.choice(
      {rules_.sequence({plain, regex("(" + zeros + ")?")}), scientific, unchecked});
}

Expression JsonNumbers::regex(const std::string& text) {
  const auto [found, is_new] = by_regex_.try_emplace(text);
  if (is_new) found->second = read_regex(rules_, text).expression;
  return found->second;
}

Expression JsonNumbers::plain_above(const Number& bound, bool or_equal, bool is_floor) {
  const Decimal decimal(bound);
  if (decimal.exponent > kFarthestDigit) {
    return is_floor ? regex(fmt::format(R"(\d{{{},}}(\.\d+)?)", kFarthestDigit))
                    : rules_.choice({});
  }
  if (decimal.exponent < -kFarthestDigit) {
    return regex(pattern_above(is_floor ? "0" : Decimal(Number(1)).plain(-kFarthestDigit), false));
  }
  return regex(pattern_above(decimal.plain(decimal.exponent), or_equal));
}

Expression JsonNumbers::scientific_above(const Number& bound, bool or_equal) {
  if (bound.nearest == 0) return regex("[0-9.eE+-]+");
  const Decimal decimal(bound);
  return regex(fmt::format(R"([\d.]+{}|({}){})", pattern_of_exponents_above(decimal.exponent),
                           pattern_above(decimal.plain(0), or_equal),
                           pattern_of_exponent(decimal.exponent)));
}

}  // namespace cria::grammar
