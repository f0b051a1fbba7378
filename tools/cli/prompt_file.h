#pragma once

#include <cstddef>
#include <string>

namespace cria::cli {

/// The longest text that the engine takes.
inline constexpr std::size_t kMaxPromptBytes = std::size_t{16} << 20;

/// The text of a file, or of standard input for "-", less what an editor adds: a byte-order mark,
/// the carriage return of each CRLF, and one final newline.
std::string read_prompt_file(const std::string& path);

}  // namespace cria::cli
