#include "tokenizer/algorithms/byte_level.h"

#include <array>

#include "tokenizer/unicode.h"

namespace cria::tokenizer {
namespace {

// Printable bytes keep their Latin-1 character; the others take U+0100 onwards, in order.
constexpr auto kCharacterOfByte = [] {
  std::array<char32_t, 256> characters{};
  char32_t spare = 256;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte >= 33 && byte <= 126) || (byte >= 161 && byte != 173);
    characters[byte] = printable ? byte : spare++;
  }
  return characters;
}();

constexpr int kNoByte = -1;
constexpr auto kByteOfCharacter = [] {
  std::array<int, kCharacterOfByte[173] + 1> bytes{};
  bytes.fill(kNoByte);
  for (int byte = 0; byte < 256; ++byte) bytes[kCharacterOfByte[byte]] = byte;
  return bytes;
}();

}  // namespace

void append_byte_level(std::string_view bytes, std::string& spelled) {
  for (const char byte : bytes) {
    const char32_t character = kCharacterOfByte[static_cast<unsigned char>(byte)];
    if (character < 0x80) {
      spelled += byte;
    } else {
      append_utf8(character, spelled);
    }
  }
}

std::string from_byte_level(std::string_view token) {
  std::string bytes;
  for (size_t offset = 0; offset < token.size();) {
    const char32_t character = next_character(token, offset);
    if (character >= kByteOfCharacter.size() || kByteOfCharacter[character] == kNoByte) {
      return std::string(token);
    }
    bytes += static_cast<char>(kByteOfCharacter[character]);
  }
  return bytes;
}

}  // namespace cria::tokenizer
