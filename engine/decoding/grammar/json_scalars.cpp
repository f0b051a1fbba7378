#include "engine/decoding/grammar/json_scalars.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "engine/decoding/grammar/regex.h"
#include "engine/json_object.h"

namespace cria::grammar {
namespace {

constexpr const char* kCharacter =
    R"([^"\\\x00-\x1f]|\\(["\\/bfnrt]|u([0-9a-cefA-CEF][0-9a-fA-F]{3}|[dD][0-7][0-9a-fA-F]{2}|)"
    R"([dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})))";

// Digits are limited, so that a number cannot ramble or overflow a double.
constexpr const char* kWhole = R"(-?(0|[1-9]\d{0,18}))";
constexpr const char* kFractionAndExponent = R"((\.\d{1,20})?([eE][+-]?\d\d?)?)";

/// A pattern for common values of a format, or nothing. Its parts share out `room` characters,
/// which costs far less than counting over the whole.
std::string pattern_of_format(std::string_view format, int room) {
  const auto up_to = [&](int most) {
    return room == kUnbounded ? "+" : fmt::format("{{1,{}}}", std::clamp(most, 1, kMaxCount));
  };
  const int word = std::clamp((room - 12) / 6, 1, 20);
  std::string date =
      R"(([1-9]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|)"
      R"((0[13578]|1[02])-31)|([1-9]\d(0[48]|[2468][048]|[13579][26])|([2468][048]|[13579][26])00))"
      R"(-02-29))";
  std::string time =
      R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))";
  const std::string host =
      fmt::format(R"([a-z0-9]{0}([.-][a-z0-9]{0}){{0,3}}\.[a-z][a-z]{1})", up_to(word), up_to(5));
  if (format == "date") return date;
  if (format == "time") return time;
  if (format == "date-time") return date + "T" + time;
  if (format == "duration") {
    const std::string clock = R"(T(\d{1,4}H(\d\d?M(\d\d?S)?)?|\d{1,4}M(\d\d?S)?|\d{1,6}S))";
    return fmt::format(R"(P(\d{{1,4}}W|{0}|(\d{{1,4}}Y(\d\d?M(\d\d?D)?)?|\d{{1,4}}M(\d\d?D)?|)"
                       R"(\d{{1,4}}D)({0})?))",
                       clock);
  }
  if (format == "hostname") {
    return fmt::format(R"({0}(-{0})?(\.{0}){{0,4}})", fmt::format("[a-z0-9]{{1,{}}}", word));
  }
  if (format == "email") return fmt::format(R"([\w+-]{0}(\.[\w+-]{0})?@{1})", up_to(word), host);
  if (format == "uri" || format == "uri-reference") {
    return fmt::format(R"(https?://{}(:[1-9]\d{{0,3}})?(/([\w.~!$&'()*+,;=:@/?-]{})?)?)", host,
                       up_to(room - 4 * word - 24));
  }
  if (format == "ipv4") {
    return fmt::format(R"({0}(\.{0}){{3}})", R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))");
  }
  if (format == "ipv6") {
    return fmt::format("{0}(:{0}){{7}}|({0}(:{0}){{0,2}})?::({0}(:{0}){{0,3}})?", "[0-9a-f]{1,4}");
  }
  if (format.starts_with("uuid") && format.size() <= 5 &&
      format.find_first_not_of("12345678", 4) == std::string_view::npos) {
    return fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-[89ab]{0}{{3}}-{0}{{12}}", "[0-9a-f]",
                       format == "uuid" ? "[1-8]" : format.substr(4));
  }
  if (format == "ipvanyaddress")
    return pattern_of_format("ipv4", room) + "|" + pattern_of_format("ipv6", room);
  if (format == "base64" || format == "byte") {
    return fmt::format("({0}{{4}})*({0}[AQgw]==|{0}{{2}}[AEIMQUYcgkosw048]=)?", "[A-Za-z0-9+/]");
  }
  const bool is_any_text = format == "password" || format == "binary" || format == "path" ||
                           format == "int32" || format == "int64";
  return is_any_text ? R"([\x00-\U0010ffff]*)" : "";
}

/// The magnitude of a bound in plain decimals, cut where no number that we write could tell.
std::string magnitude_of(const Value& bound) {
  std::array<char, 400> buffer{};
  char* const start = buffer.data();
  char* const end = start + buffer.size();
  std::string digits(start, bound.is_whole()
                                ? std::to_chars(start, end, bound.integer()).ptr
                                : std::to_chars(start, end, std::clamp(bound.real(), -1e20, 1e20),
                                                std::chars_format::fixed)
                                      .ptr);
  if (digits.starts_with('-')) digits.erase(0, 1);
  constexpr size_t kLongest = 22;
  return digits.size() > kLongest ? digits.substr(0, kLongest) + "1" : digits;
}

/// A regex for the magnitudes above `digits`, among those with no leading zero.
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

struct Bound {
  Value value;
  bool is_lower;
  bool is_exclusive;
};

std::vector<Bound> bounds_of(const Conjunction& all) {
  std::vector<Bound> bounds;
  for (const Schema* schema : all.schemas) {
    for (const std::string_view keyword :
         {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}) {
      if (const Value* value = schema->find(keyword)) {
        bounds.push_back({*value, keyword.ends_with("inimum"), keyword.starts_with("exclusive")});
      }
    }
    const Value* format = schema->find("format");
    const std::string_view name = format != nullptr ? format->text().view() : "";
    if (name == "int32" || name == "int64") {
      const int64_t most = name == "int32" ? INT32_MAX : INT64_MAX;
      bounds.push_back({-most - 1, true, false});
      bounds.push_back({most, false, false});
    }
  }
  return bounds;
}

Regex read_pattern(Rules& rules, const Schema& schema, std::string_view pattern) {
  try {
    return read_regex(rules, pattern, RegexUse::json_pattern);
  } catch (const Error& error) {
    schema.fail("pattern", fmt::format("is refused: {}", error.what()));
  }
}

}  // namespace

JsonScalars::JsonScalars(Rules& rules)
    : rules_(rules), character_(read_regex(rules, kCharacter).expression) {}

Expression JsonScalars::string(const Conjunction& all) {
  const int shortest = all.count("minLength");
  const int longest = all.count("maxLength");
  if (shortest > longest) all.with("minLength")->fail("minLength", "is above \"maxLength\"");
  std::string constraints = fmt::format("string {} {}", shortest, longest);
  const Schema* patterned = nullptr;
  for (const Schema* schema : all.schemas) {
    for (const char* keyword : {"pattern", "format"}) {
      const Value* given = schema->find(keyword);
      if (given == nullptr) continue;
      constraints += fmt::format(" {} {} {}", keyword, given->text().size(), given->text().view());
      patterned = schema;
    }
  }
  rules_.spend(constraints.size());
  const auto [found, is_new] = by_constraints_.try_emplace(constraints);
  if (is_new) {
    const Expression contents = patterned != nullptr ? matching(all, shortest, longest)
                                                     : rules_.repeat(character_, shortest, longest);
    const Expression mark = rules_.text("\"");
    std::string name = patterned != nullptr ? "the string at " + patterned->pointer() : "a string";
    // Other forms might have met its other keywords.
    if (all.with("format") != nullptr) name += " (in its format's common forms)";
    found->second = rules_.declare(
        {std::move(name), rules_.sequence({mark, contents, mark}), /*is_shared=*/true});
  }
  return found->second;
}

Expression JsonScalars::matching(const Conjunction& all, int shortest, int longest) {
  std::optional<Regex> every;
  const auto require = [&](const Regex& regex) {
    every = !every ? regex
                   : Regex{rules_.both(every->expression, regex.expression),
                           std::max(every->shortest, regex.shortest),
                           std::min(every->longest, regex.longest)};
  };
  for (const Schema* schema : all.schemas) {
    if (const Value* pattern = schema->find("pattern")) {
      require(read_pattern(rules_, *schema, pattern->text().view()));
    }
    if (const Value* format = schema->find("format")) {
      const std::string_view name = format->text().view();
      // Validators limit an address's parts even where the schema does not.
      constexpr int kLongestEmail = 254;
      const bool is_email = name == "email" && all.with("pattern") == nullptr;
      const std::string pattern =
          pattern_of_format(name, is_email ? std::min(longest, kLongestEmail) : longest);
      if (pattern.empty()) schema->fail("format", "is not supported: " + quote(name));
      require(read_pattern(rules_, *schema, "^(" + pattern + ")$"));
    }
  }
  if (every->shortest >= shortest && every->longest <= longest) return every->expression;

  // A pattern such as ^[a-z]+$ only needs other counts.
  shortest = std::max(shortest, every->shortest);
  longest = std::min(longest, every->longest);
  if (shortest > longest) return rules_.choice({});
  if (every->repeated) return rules_.repeat(*every->repeated, shortest, longest);
  const Expression any =
      read_regex(rules_, R"(^[\x00-\U0010ffff]$)", RegexUse::json_pattern).expression;
  // Each count multiplies the pattern's positions, so none is spent on a bound that it keeps.
  return rules_.both(
      every->expression,
      rules_.repeat(any, shortest, longest == every->longest ? kUnbounded : longest));
}

Expression JsonScalars::number(const Conjunction& all, bool whole) {
  std::string constraints = whole ? "integer" : "number";
  for (const auto& [value, is_lower, is_exclusive] : bounds_of(all)) {
    constraints +=
        fmt::format(" {} {} {} {}", is_lower, is_exclusive, value.real() < 0, magnitude_of(value));
    rules_.spend(100);
  }
  const auto [found, is_new] = by_constraints_.try_emplace(constraints);
  if (is_new) {
    const std::string name =
        all.schemas.empty() ? "a number" : "the number at " + all.schemas[0]->pointer();
    found->second = rules_.declare({name, bounded(all, whole), /*is_shared=*/true});
  }
  return found->second;
}

Expression JsonScalars::bounded(const Conjunction& all, bool whole) {
  const auto regex = [&](const std::string& text) { return read_regex(rules_, text).expression; };
  const std::vector<Bound> bounds = bounds_of(all);
  if (bounds.empty()) return regex(std::string(kWhole) + (whole ? "" : kFractionAndExponent));

  // With at most 15 digits, a fraction compares as a double just as it does in decimals.
  Expression number = regex(kWhole);
  if (!whole) {
    number = rules_.choice({number, regex(R"((?=-?[\d.]{3,16}$)-?(0|[1-9]\d*)\.\d+)")});
  }
  number = rules_.except(number, regex(R"(-0(\.0+)?)"));
  for (const auto& [value, is_lower, is_exclusive] : bounds) {
    // What lies beyond the bound, seen from zero, is either all that it allows or all it forbids.
    const bool is_negative = value.real() < 0;
    const bool allows_beyond = is_lower != is_negative;
    const Expression beyond =
        regex(fmt::format("{}({})", is_negative ? "-" : "",
                          pattern_above(magnitude_of(value), allows_beyond != is_exclusive)));
    number = allows_beyond ? rules_.both(number, beyond) : rules_.except(number, beyond);
  }
  return number;
}

}  // namespace cria::grammar
