#include "engine/request/text.h"

#include <fmt/format.h>

#include "engine/base/errors.h"
#include "tokenizer/chat/jinja/limits.h"

namespace cria {
namespace {

template <class Encode>
std::vector<Token> encode_checked(std::string_view text, std::string_view what,
                                  const Encode& encode_text) {
  // The limit of a rendered chat. It is millions of tokens, which no context holds and which would
  // take seconds to encode.
  if (text.size() > chat::kMaxTextBytes) {
    throw Error(ErrorCode::invalid_request,
                fmt::format("{} is longer than {} MiB", what, chat::kMaxTextBytes >> 20));
  }
  try {
    return encode_text();
  } catch (const Error& error) {
    throw with_place(what, error);
  }
}

}  // namespace

std::vector<Token> encode(const tokenizer::Tokenizer& tokenizer, std::string_view text,
                          bool add_special_tokens, std::string_view what) {
  return encode_checked(text, what, [&] { return tokenizer.encode(text, add_special_tokens); });
}

std::vector<Token> encode_plain(const tokenizer::Tokenizer& tokenizer, std::string_view text,
                                std::string_view what) {
  return encode_checked(text, what, [&] { return tokenizer.encode_plain(text); });
}

std::optional<Token> special_token(const tokenizer::Tokenizer& tokenizer, std::string_view text,
                                   std::string_view what) {
  const std::vector<Token> ids = encode(tokenizer, text, false, what);
  if (ids.size() != 1 || !tokenizer.bytes(ids.front()).empty()) return std::nullopt;
  return ids.front();
}

}  // namespace cria
