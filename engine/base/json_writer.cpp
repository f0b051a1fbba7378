#include "engine/base/json_writer.h"

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "engine/base/utf8.h"

namespace cria {
namespace {

void append_value(const boost::json::value& value, const LongNumbers& long_numbers,
                  std::string& out) {
  if (value.is_array()) {
    out += '[';
    for (const auto& item : value.get_array()) {
      if (out.back() != '[') out += ',';
      append_value(item, long_numbers, out);
    }
    out += ']';
  } else if (value.is_object()) {
    out += '{';
    for (const auto& member : value.get_object()) {
      if (out.back() != '{') out += ',';
      out += write_json_string(member.key()) + ':';
      append_value(member.value(), long_numbers, out);
    }
    out += '}';
  } else if (value.is_string()) {
    out += write_json_string(value.get_string());
  } else if (!value.is_double()) {
    out += boost::json::serialize(value);
  } else if (const auto found = long_numbers.find(&value); found != long_numbers.end()) {
    out += found->second;
  } else if (std::isfinite(value.get_double())) {
    const std::string digits = fmt::format("{}", value.get_double());
    // With a point, typed readers take it for a real number.
    out += digits.find_first_of(".e") == std::string::npos ? digits + ".0" : digits;
  } else {
    out += "null";
  }
}

}  // namespace

std::string write_json(const boost::json::value& value, const LongNumbers& long_numbers) {
  std::string out;
  append_value(value, long_numbers, out);
  return out;
}

std::string write_json_string(std::string_view text) {
  std::string valid;
  valid.reserve(text.size());
  while (!text.empty()) {
    const Utf8Prefix next = scan_utf8(text);
    valid += next.kind == Utf8Prefix::Kind::character ? text.substr(0, next.size) : "\uFFFD";
    text.remove_prefix(next.size);
  }
  return boost::json::serialize(boost::json::string_view(valid));
}

double with_float_digits(float value) {
  const std::string digits = fmt::format("{}", value);
  double wide = value;
  std::from_chars(digits.data(), digits.data() + digits.size(), wide);
  return wide;
}

}  // namespace cria
