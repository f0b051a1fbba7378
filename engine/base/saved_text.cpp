#include "engine/base/saved_text.h"

#include <fmt/format.h>

#include "engine/base/utf8.h"

namespace cria {

std::string clean_saved_text(std::string_view contents, ErrorCode code, int first_line) {
  contents = without_byte_order_mark(contents);
  std::string text;
  for (int line = first_line; !contents.empty();) {
    const auto refuse = [&](std::string_view cause) {
      throw Error(code, fmt::format("line {}: the text {}", line, cause));
    };
    const Utf8Prefix next = scan_utf8(contents);
    if (next.kind != Utf8Prefix::Kind::character) refuse("is not valid UTF-8");
    if (contents[0] == '\0') refuse("holds a NUL byte (is it UTF-16 rather than UTF-8?)");
    if (!contents.starts_with("\r\n")) text += contents.substr(0, next.size);
    if (contents[0] == '\n') ++line;
    contents.remove_prefix(next.size);
  }
  return text;
}

}  // namespace cria
