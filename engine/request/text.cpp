#include "engine/request/text.h"

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

#include "cria/error.h"
#include "tokenizer/chat/chat_template.h"
#include "tokenizer/readers/tokenizer_config.h"

namespace cria {
namespace {

// Some millions of tokens: beyond any context, and refused without the seconds that it would take.
using chat::kMaxTextBytes;

ErrorCode code_of(tokenizer::LoadError::Kind kind) {
  using Kind = tokenizer::LoadError::Kind;
  if (kind == Kind::missing) return ErrorCode::not_found;
  return kind == Kind::unsupported ? ErrorCode::unsupported : ErrorCode::invalid_checkpoint;
}

template <class Call>
auto naming_bad_text(std::string_view what, const Call& call) {
  try {
    return call();
  } catch (const std::invalid_argument& error) {
    throw Error(ErrorCode::invalid_request, fmt::format("{}: {}", what, error.what()));
  }
}

void require_encodable_size(std::string_view text, std::string_view what) {
  if (text.size() <= kMaxTextBytes) return;
  throw Error(ErrorCode::invalid_request,
              fmt::format("{} is longer than {} MiB", what, kMaxTextBytes >> 20));
}

}  // namespace

std::shared_ptr<const tokenizer::Tokenizer> load_tokenizer(
    const std::filesystem::path& folder, const chat::ChatTemplate* chat_template) {
  try {
    tokenizer::TokenizerConfig config = tokenizer::read_tokenizer_config(folder);
    if (chat_template != nullptr) config.sample_chat = chat_template->sample();
    return tokenizer::load(folder, config);
  } catch (const tokenizer::LoadError& error) {
    throw Error(code_of(error.kind()), error.what());
  }
}

std::vector<Token> encode(const tokenizer::Tokenizer& tokenizer, std::string_view text,
                          bool add_special_tokens, std::string_view what) {
  require_encodable_size(text, what);
  return naming_bad_text(what, [&] { return tokenizer.encode(text, add_special_tokens); });
}

std::optional<Token> special_token(const tokenizer::Tokenizer& tokenizer, std::string_view text,
                                   std::string_view what) {
  const std::vector<Token> ids = encode(tokenizer, text, false, what);
  if (ids.size() != 1 || !tokenizer.bytes(ids.front()).empty()) return std::nullopt;
  return ids.front();
}

std::vector<Token> encode_plain(const tokenizer::Tokenizer& tokenizer, std::string_view text,
                                std::string_view what) {
  require_encodable_size(text, what);
  return naming_bad_text(what, [&] { return tokenizer.encode_plain(text); });
}

}  // namespace cria
