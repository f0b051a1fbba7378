#pragma once

#include <cstddef>
#include <string_view>

namespace cria {

/// What some bytes start with.
struct Utf8Prefix {
  enum class Kind { character, unfinished, invalid };

  Kind kind;
  size_t size;  // if invalid, Unicode's "maximal subpart": the bytes that one U+FFFD replaces
};

/// `bytes` must not be empty.
Utf8Prefix scan_utf8(std::string_view bytes);

/// The offset of the first bad byte, or `npos`.
size_t find_bad_utf8(std::string_view text);
inline bool is_utf8(std::string_view text) { return find_bad_utf8(text) == text.npos; }

/// Throws `Error` (invalid_request) with the offset of the first bad byte. `what` names the text,
/// such as "the prompt", and `parameter` is the error's.
void require_utf8(std::string_view text, std::string_view what = {},
                  std::string_view parameter = {});

inline bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

inline std::string_view without_byte_order_mark(std::string_view text) {
  return text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

/// Counts those that start in `bytes`.
size_t count_characters(std::string_view bytes);

/// Reads the character at `offset` of valid UTF-8, and moves `offset` past it.
inline char32_t next_character(std::string_view text, size_t& offset) {
  const auto lead = static_cast<unsigned char>(text[offset++]);
  if (lead < 0x80) return lead;
  const int tail = lead < 0xE0 ? 1 : lead < 0xF0 ? 2 : 3;
  char32_t character = lead & (0x3F >> tail);
  for (int i = 0; i < tail; ++i) character = (character << 6) | (text[offset++] & 0x3F);
  return character;
}

/// Reads the character that ends at `offset` of valid UTF-8, and moves `offset` to its start.
char32_t previous_character(std::string_view text, size_t& offset);

}  // namespace cria
