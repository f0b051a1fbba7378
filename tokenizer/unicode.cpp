#include "tokenizer/unicode.h"

#include <utf8proc.h>

#include <array>

namespace cria::tokenizer {

void append_utf8(char32_t character, std::string& text) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(character), bytes.data());
  text.append(reinterpret_cast<const char*>(bytes.data()), size);
}

bool is_white_space(char32_t character) {
  if ((character >= '\t' && character <= '\r') || character == 0x85) return true;
  const auto category = utf8proc_category(static_cast<utf8proc_int32_t>(character));
  return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
}

bool is_word_character(char32_t character) {
  const auto within = [&](char32_t first, char32_t last) {
    return character >= first && character <= last;
  };
  // Letters, marks, decimal digits and letter numbers are consecutive in utf8proc's list.
  const auto category = utf8proc_category(static_cast<utf8proc_int32_t>(character));
  if (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) return true;
  const bool joiner = within(0x200C, 0x200D);
  const bool enclosed_letter = within(0x24B6, 0x24E9) || within(0x1F130, 0x1F149) ||
                               within(0x1F150, 0x1F169) || within(0x1F170, 0x1F189);
  return category == UTF8PROC_CATEGORY_PC || joiner || enclosed_letter;
}

}  // namespace cria::tokenizer
