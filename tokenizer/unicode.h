#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace cria::tokenizer {

/// What some bytes start with.
struct Utf8Prefix {
  enum class Kind { character, unfinished, invalid };

  Kind kind;
  size_t size;  // if invalid, Unicode's "maximal subpart": the bytes that one U+FFFD replaces
};

/// `bytes` must not be empty.
Utf8Prefix scan_utf8(std::string_view bytes);

/// Throws std::invalid_argument, naming the offset of the first bad byte.
void require_utf8(std::string_view text);

inline bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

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

void append_utf8(char32_t character, std::string& text);

/// Unicode's White_Space property.
bool is_white_space(char32_t character);

/// What `\w` matches according to Unicode Technical Standard #18.
bool is_word_character(char32_t character);

}  // namespace cria::tokenizer
