#pragma once

#include <string>

namespace cria::cli {

/// The text of a file, or of standard input for "-", less what an editor adds: a byte-order mark,
/// the carriage return of each CRLF, and one final newline.
std::string read_prompt_file(const std::string& path);

}  // namespace cria::cli
