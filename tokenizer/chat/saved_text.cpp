#include "tokenizer/chat/saved_text.h"

#include "tokenizer/chat/error.h"
#include "tokenizer/unicode.h"

namespace cria::chat {

std::string clean_saved_text(std::string_view contents, int first_line) {
  if (contents.starts_with("\xEF\xBB\xBF")) contents.remove_prefix(3);
  std::string text;
  for (int line = first_line; !contents.empty();) {
    const tokenizer::Utf8Prefix next = tokenizer::scan_utf8(contents);
    if (next.kind != tokenizer::Utf8Prefix::Kind::character) {
      throw syntax_error(line, "the text is not valid UTF-8");
    }
    if (contents[0] == '\0') {
      throw syntax_error(line, "the text holds a NUL byte (is it UTF-16 rather than UTF-8?)");
    }
    if (!contents.starts_with("\r\n")) text += contents.substr(0, next.size);
    if (contents[0] == '\n') ++line;
    contents.remove_prefix(next.size);
  }
  return text;
}

}  // namespace cria::chat
