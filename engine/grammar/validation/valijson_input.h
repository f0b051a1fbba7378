#pragma once

// Copies JSON into a form that valijson checks correctly. It would end a key or a string at NUL,
// and cannot read an integer above int64.

#include <boost/json/value.hpp>

#include <optional>
#include <string>
#include <string_view>

#include "engine/base/json.h"

namespace cria::grammar {

/// The levels of nesting that `read_for_valijson` keeps, since reading and copying recurse.
constexpr size_t kKeptDepth = 1024;

/// Swaps NUL with a byte that UTF-8 lacks. A second swap gives the text back.
std::string swap_nul(std::string_view text);

/// A copy with NUL swapped in its keys and strings, and with doubles for integers above int64.
boost::json::value to_valijson(JsonView value);

/// Nothing if `text` is not JSON, has a number beyond a double, or repeats a key. An array or
/// object below `kKeptDepth` is checked for those faults too, and then replaced by 0.
std::optional<boost::json::value> read_for_valijson(std::string_view text);

}  // namespace cria::grammar
