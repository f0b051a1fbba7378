#include "engine/request/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>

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

std::vector<Token> encode_following(const tokenizer::Tokenizer& tokenizer, std::string_view text,
                                    std::string_view what, bool is_plain) {
  const auto encode_alone = [&](std::string_view some) {
    return is_plain ? encode_plain(tokenizer, some, what) : encode(tokenizer, some, false, what);
  };
  const auto spaces_in = [](std::string_view some) {
    return std::min(some.find_first_not_of(' '), some.size());
  };
  // No space is put in the middle of a text, so it is tried after things that it may not merge
  // with.
  for (const std::string lead : {"", "\n", "0"}) {
    const std::vector<Token> before = encode_alone(lead);
    std::vector<Token> tokens = encode_alone(lead + std::string(text));
    const auto [rest_of_lead, rest] = std::ranges::mismatch(before, tokens);
    if (rest_of_lead != before.end()) continue;
    tokens.erase(tokens.begin(), rest);
    std::string spelt;
    for (const Token token : tokens) spelt += tokenizer.spelling(token);
    if (spaces_in(spelt) == spaces_in(text)) return tokens;
  }
  return encode_alone(text);  // its normalizer changes spaces wherever they are
}

std::optional<Token> special_token(const tokenizer::Tokenizer& tokenizer, std::string_view text,
                                   std::string_view what) {
  const std::vector<Token> ids = encode(tokenizer, text, false, what);
  if (ids.size() != 1 || !tokenizer.bytes(ids.front()).empty()) return std::nullopt;
  return ids.front();
}

}  // namespace cria
