#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "cria/tokenizer.h"

namespace cria::server {

/// For each of a text's tokens, the characters that start before it. What the tokenizer added, as
/// it may BOS and a leading space, has no width. `added` counts the tokens that it put in front.
std::vector<int64_t> text_offsets(std::string_view text, std::span<const Token> tokens,
                                  size_t added, const Tokenizer& tokenizer);

}  // namespace cria::server
