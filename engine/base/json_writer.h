#pragma once

#include <boost/json/fwd.hpp>

#include <string>
#include <string_view>
#include <unordered_map>

namespace cria {

/// The digits of numbers for which a value has only the nearest double.
using LongNumbers = std::unordered_map<const boost::json::value*, std::string>;

/// One line, with no spaces. Unlike Boost's serialiser, it writes 0.7 rather than 7E-1, null for a
/// number that is not finite, and U+FFFD for bytes that are not UTF-8.
std::string write_json(const boost::json::value& value, const LongNumbers& long_numbers = {});

std::string write_json_string(std::string_view text);

/// The double that is written with the float's own shortest digits, and so reads back as that
/// float.
double with_float_digits(float value);

}  // namespace cria
