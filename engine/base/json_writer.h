#pragma once

#include <boost/json/fwd.hpp>

#include <string>
#include <string_view>

namespace cria {

/// One line, with no spaces. Unlike Boost's serialiser, it writes 0.7 rather than 7E-1, null for a
/// number that is not finite, and U+FFFD for bytes that are not UTF-8.
std::string write_json(const boost::json::value& value);

std::string write_json_string(std::string_view text);

/// The double that is written with the float's own shortest digits, and so reads back as that
/// float.
double with_float_digits(float value);

}  // namespace cria
