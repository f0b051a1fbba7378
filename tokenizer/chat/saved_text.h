#pragma once

#include <string>
#include <string_view>

namespace cria::chat {

/// A text file's contents without a byte-order mark, and with "\n" for each "\r\n".
/// Throws Error, naming the line, if they are not UTF-8.
std::string clean_saved_text(std::string_view contents, int first_line = 1);

}  // namespace cria::chat
