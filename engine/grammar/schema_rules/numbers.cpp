#include "engine/grammar/schema_rules/numbers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>

#include "engine/grammar/syntax/regex.h"

namespace cria::grammar {
namespace {

/// For plain decimals, masks loosen a bound beyond 1e30 or within 1e-30, which would take many
/// states. The validator still holds a number to it.
constexpr int kFarthestDigit = 30;
constexpr size_t kMaxAvoidedIntegers = 256;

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

Expression JsonNumbers::allowed_by(const Conjunction& all) {
  Constraints constraints{.types = all.types & kNumber};
  std::vector<const Number*> divisors;
  std::string identity = std::to_string(constraints.types);
  const auto identify = [&](const Number& number) {
    const Decimal decimal(number);
    identity += fmt::format(" {} {}e{};", number.nearest < 0, decimal.digits, decimal.exponent);
    rules_.spend(100);
  };
  for (const Schema* schema : all.schemas) {
    for (const Bound& bound : schema->bounds) {
      identity += fmt::format(" {} {}", bound.is_lower, bound.is_exclusive);
      identify(constraints.bounds.emplace_back(bound).value);
    }
    if (schema->divisor) identify(*divisors.emplace_back(&*schema->divisor));
  }
  for (const std::string& value : all.avoided_values) {
    const bool is_integer = value.find_first_not_of("-0123456789") == std::string::npos;
    if (!is_integer || constraints.avoided.size() == kMaxAvoidedIntegers) continue;
    identity += " not " + constraints.avoided.emplace_back(value);
  }
  const auto [found, is_new] = by_constraints_.try_emplace(identity);
  if (is_new) {
    for (const Number* divisor : divisors) {
      const auto multiples = multiples_of(*divisor, constraints.bounds.size());
      if (multiples) constraints.multiples.push_back(*multiples);
    }
    const Expression negative = rules_.sequence({rules_.text("-"), magnitudes(constraints, true)});
    const Expression body = rules_.choice({magnitudes(constraints, false), negative});
    found->second = rules_.declare({describe("the number", all.schemas), body, /*is_shared=*/true});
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
Expression JsonNumbers::magnitudes(const Constraints& constraints, bool is_negative) {
  const bool whole = constraints.types == kInteger;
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
  for (const auto& [value, is_lower, is_exclusive] : constraints.bounds) {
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
  plain = narrow(plain, constraints, is_negative);
  if (whole && !integers_have_exponents_) return plain;
  // After draft 4, 5.0 is an integer too. With its point masked, a model would write 50.
  const std::string zeros = whole ? R"(\.0{1,20})" : "";
  // An exponent would let a model finish digits that start no multiple.
  if (!constraints.multiples.empty()) return rules_.sequence({plain, regex("(" + zeros + ")?")});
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

Expression JsonNumbers::narrow(Expression magnitudes, const Constraints& constraints,
                               bool is_negative) {
  for (const Expression multiples : constraints.multiples) {
    magnitudes = rules_.both(magnitudes, multiples);
  }
  std::vector<Expression> unwanted;
  if (constraints.types == kFraction) {
    unwanted.push_back(regex(integers_have_exponents_ ? R"(\d+(\.0+)?)" : R"(\d+)"));
  }
  for (const std::string& integer : constraints.avoided) {
    const bool has_sign = integer.starts_with('-');
    if (has_sign != is_negative && integer != "0") continue;
    unwanted.push_back(
        rules_.sequence({rules_.text(integer.substr(has_sign ? 1 : 0)), regex(R"((\.0+)?)")}));
  }
  return unwanted.empty() ? magnitudes : rules_.except(magnitudes, rules_.choice(unwanted));
}

std::optional<Expression> JsonNumbers::multiples_of(const Number& divisor, size_t bounds) {
  constexpr size_t kMostDigits = 3;
  const Decimal decimal(divisor);
  // The divisor is `factor` with this many of its digits after the point, or zeros if negative.
  const int places = static_cast<int>(decimal.digits.size()) - 1 - decimal.exponent;
  if (decimal.digits.size() > kMostDigits || std::abs(places) > kFarthestDigit) return std::nullopt;
  int factor = std::stoi(decimal.digits);
  const int64_t copies = int64_t{10} * factor * (1 + std::max(places, 0)) * (1 + bounds);
  if (!Allowance::take(allowance_.copies, copies)) return std::nullopt;

  std::vector<Expression> forms;
  for (int written = places; written > 0; --written) {
    const Expression shape = regex(fmt::format(R"(\d+\.\d{{{}}})", written));
    forms.push_back(
        rules_.sequence({rules_.both(shape, digits_divisible_by(factor)), regex("0*")}));
    factor /= std::gcd(factor, 10);  // a place that is left out is a factor of ten
  }
  const Expression integer =
      rules_.sequence({rules_.both(regex(R"(\d+)"), digits_divisible_by(factor)),
                       rules_.text(std::string(std::max(-places, 0), '0'))});
  forms.push_back(
      rules_.sequence({rules_.choice({rules_.text("0"), integer}), regex(R"((\.0+)?)")}));
  return rules_.choice(std::move(forms));
}

Expression JsonNumbers::digits_divisible_by(int divisor) {
  const auto state = [](int remainder) { return Link::kEnd + 1 + remainder; };
  std::vector<Expression> parts{regex(""), regex("")};
  std::vector<Link> links{{Link::kStart, state(0)}, {state(0), Link::kEnd}};
  for (int remainder = 0; remainder < divisor; ++remainder) {
    parts.push_back(regex(R"(\.)"));
    links.push_back({state(remainder), state(remainder)});
    for (int digit = 0; digit < 10; ++digit) {
      parts.push_back(regex(std::to_string(digit)));
      links.push_back({state(remainder), state((10 * remainder + digit) % divisor)});
    }
  }
  return rules_.graph(std::move(parts), std::move(links));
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
