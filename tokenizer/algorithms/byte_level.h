#pragma once

// Byte-level vocabularies spell each of the 256 bytes as one printable character.

#include <string>
#include <string_view>

namespace cria::tokenizer {

void append_byte_level(std::string_view bytes, std::string& spelled);

/// A token with any character outside the alphabet stands for itself, as in Hugging Face's decoder.
std::string from_byte_level(std::string_view token);

}  // namespace cria::tokenizer
