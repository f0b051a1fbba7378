#include "engine/base/utf8.h"

#include <fmt/format.h>

#include <algorithm>

#include "cria/error.h"

namespace cria {

Utf8Prefix scan_utf8(std::string_view bytes) {
  using enum Utf8Prefix::Kind;
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return {character, 1};
  if (lead < 0xC2 || lead > 0xF4) return {invalid, 1};

  // The second byte's range rules out overlong forms, surrogates and values past U+10FFFF.
  int low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  int high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  const size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  for (size_t i = 1; i < size; ++i) {
    if (i == bytes.size()) return {unfinished, i};
    const auto byte = static_cast<unsigned char>(bytes[i]);
    if (byte < low || byte > high) return {invalid, i};
    low = 0x80;
    high = 0xBF;
  }
  return {character, size};
}

size_t find_bad_utf8(std::string_view text) {
  for (size_t offset = 0; offset < text.size();) {
    const Utf8Prefix prefix = scan_utf8(text.substr(offset));
    if (prefix.kind != Utf8Prefix::Kind::character) return offset;
    offset += prefix.size;
  }
  return text.npos;
}

void require_utf8(std::string_view text, std::string_view what, std::string_view parameter) {
  const size_t offset = find_bad_utf8(text);
  if (offset == text.npos) return;
  throw Error(ErrorCode::invalid_request,
              fmt::format("{}{}the text is not valid UTF-8 at byte {}", what,
                          what.empty() ? "" : ": ", offset),
              parameter);
}

size_t count_characters(std::string_view bytes) {
  return bytes.size() - std::ranges::count_if(bytes, is_continuation);
}

char32_t previous_character(std::string_view text, size_t& offset) {
  --offset;
  while (is_continuation(text[offset])) --offset;
  size_t cursor = offset;
  return next_character(text, cursor);
}

}  // namespace cria
