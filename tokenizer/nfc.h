#pragma once

#include <string>
#include <string_view>

namespace cria::tokenizer {

/// Unicode Normalization Form C of valid UTF-8.
std::string to_nfc(std::string_view text);

}  // namespace cria::tokenizer
