#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "engine/base/utf8.h"

namespace cria::tokenizer {

void append_utf8(char32_t character, std::string& text);

/// Unicode's White_Space property.
bool is_white_space(char32_t character);

/// What `\w` matches according to Unicode Technical Standard #18.
bool is_word_character(char32_t character);

}  // namespace cria::tokenizer
