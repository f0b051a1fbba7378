#pragma once

#include <string>
#include <string_view>

#include "cria/error.h"

namespace cria {

/// A text file's contents without a byte-order mark, and with "\n" for each "\r\n". If they are not
/// UTF-8, throws an `Error` with `code` that names the line.
std::string clean_saved_text(std::string_view contents, ErrorCode code, int first_line = 1);

}  // namespace cria
