#pragma once

#include <string>
#include <string_view>

namespace cria::tokenizer {

/// Respells a pattern for Oniguruma, which Hugging Face uses, so that it means the same to PCRE2
/// in UTF, UCP and multi-line mode. Throws `Error` for syntax on which the two may differ and
/// that has no translation here.
std::string oniguruma_to_pcre2(std::string_view pattern);

}  // namespace cria::tokenizer
