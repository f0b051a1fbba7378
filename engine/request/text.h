#pragma once

// The tokenizer's calls, with its failures as `Error`.

#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "cria/request.h"
#include "cria/tokenizer.h"
#include "engine/base/utf8.h"
#include "tokenizer/tokenizer.h"

namespace cria {

/// With `chat_template`, no message of a chat can give the markers of its turns either.
std::shared_ptr<const tokenizer::Tokenizer> load_tokenizer(
    const std::filesystem::path& folder, const chat::ChatTemplate* chat_template = nullptr);

/// `what` names the text in a message, such as "the prompt".
std::vector<Token> encode(const tokenizer::Tokenizer& tokenizer, std::string_view text,
                          bool add_special_tokens, std::string_view what);

/// No added token comes from `text`, and none is put around it.
std::vector<Token> encode_plain(const tokenizer::Tokenizer& tokenizer, std::string_view text,
                                std::string_view what);

/// The special token that `text` spells, if it spells exactly one.
std::optional<Token> special_token(const tokenizer::Tokenizer& tokenizer, std::string_view text,
                                   std::string_view what);

}  // namespace cria
