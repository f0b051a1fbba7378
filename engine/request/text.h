#pragma once

// Encodes a request's texts. `what` names the text in an error's message, such as "the prompt".

#include <optional>
#include <string_view>
#include <vector>

#include "cria/request.h"
#include "engine/base/utf8.h"
#include "tokenizer/tokenizer.h"

namespace cria {

std::vector<Token> encode(const tokenizer::Tokenizer& tokenizer, std::string_view text,
                          bool add_special_tokens, std::string_view what);

/// No added token comes from `text`, and none is put around it.
std::vector<Token> encode_plain(const tokenizer::Tokenizer& tokenizer, std::string_view text,
                                std::string_view what);

/// Tokens that spell exactly `text`, to follow others: without the space that some tokenizers put
/// before a text of its own. If it `is_plain`, no added token comes from it.
std::vector<Token> encode_following(const tokenizer::Tokenizer& tokenizer, std::string_view text,
                                    std::string_view what, bool is_plain);

/// The special token that `text` spells, if it spells exactly one.
std::optional<Token> special_token(const tokenizer::Tokenizer& tokenizer, std::string_view text,
                                   std::string_view what);

}  // namespace cria
