#pragma once

#include <string>
#include <string_view>

namespace cria {

/// Outside text, made fit for a one-line message: in quotes, escaped, and cut if it is long.
std::string quote(std::string_view text);

}  // namespace cria
