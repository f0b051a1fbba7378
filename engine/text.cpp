#include "engine/text.h"

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

#include "cria/tokenizer.h"
#include "engine/chat.h"
#include "engine/errors.h"
#include "tokenizer/chat/chat_template.h"
#include "tokenizer/stream_decoder.h"
#include "tokenizer/tokenizer_config.h"
#include "tokenizer/unicode.h"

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

void require_utf8(std::string_view text, std::string_view what) {
  naming_bad_text(what, [&] { tokenizer::require_utf8(text); });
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

Tokenizer::Tokenizer(const std::filesystem::path& folder)
    : chat_template_(throwing_only_errors([&] { return load_chat_template(folder); })) {
  throwing_only_errors([&] { implementation_ = load_tokenizer(folder, chat_template_.get()); });
}

Tokenizer::Tokenizer(std::shared_ptr<const tokenizer::Tokenizer> implementation,
                     std::shared_ptr<const chat::ChatTemplate> chat_template)
    : implementation_(std::move(implementation)), chat_template_(std::move(chat_template)) {}

std::vector<Token> Tokenizer::tokenize(std::string_view text, bool add_special_tokens) const {
  return throwing_only_errors(
      [&] { return encode(*implementation_, text, add_special_tokens, "the text"); });
}

std::vector<Token> Tokenizer::tokenize_plain(std::string_view text) const {
  return throwing_only_errors([&] {
    require_encodable_size(text, "the text");
    return naming_bad_text("the text", [&] { return implementation_->encode_plain(text); });
  });
}

RenderedChat Tokenizer::render_chat(std::span<const Message> messages,
                                    std::string_view chat_template_kwargs) const {
  return throwing_only_errors([&] {
    return cria::render_chat(chat_template_.get(), *implementation_, messages,
                             chat_template_kwargs);
  });
}

bool Tokenizer::has_chat_template() const { return chat_template_ && chat_template_->exists(); }

std::string Tokenizer::eos_text() const {
  return chat_template_ ? chat_eos(*chat_template_) : std::string();
}

std::string Tokenizer::detokenize(std::span<const Token> tokens) const {
  for (const Token token : tokens) {
    if (implementation_->contains(token)) continue;
    throw Error(ErrorCode::invalid_request, fmt::format("the tokenizer has no id {}", token));
  }
  return throwing_only_errors([&] { return tokenizer::decode(*implementation_, tokens); });
}

std::string_view Tokenizer::token_bytes(Token token) const { return implementation_->bytes(token); }

}  // namespace cria
