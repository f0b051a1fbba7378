#include "cria/tokenizer.h"

#include <fmt/format.h>

#include <utility>

#include "engine/base/errors.h"
#include "engine/base/thread.h"
#include "engine/checkpoint/source.h"
#include "engine/request/chat.h"
#include "engine/request/text.h"
#include "tokenizer/chat/chat_template.h"
#include "tokenizer/stream_decoder.h"

namespace cria {

Tokenizer::Tokenizer(const std::filesystem::path& model, std::string_view chat_template) {
  TextModel text = throwing_only_errors(
      [&] { return on_own_thread([&] { return open_source(model)->text_model(chat_template); }); });
  implementation_ = std::move(text.tokenizer);
  chat_template_ = std::move(text.chat_template);
}

Tokenizer::Tokenizer(std::shared_ptr<const tokenizer::Tokenizer> implementation,
                     std::shared_ptr<const chat::ChatTemplate> chat_template)
    : implementation_(std::move(implementation)), chat_template_(std::move(chat_template)) {}

std::vector<Token> Tokenizer::tokenize(std::string_view text, bool add_special_tokens) const {
  return throwing_only_errors(
      [&] { return encode(*implementation_, text, add_special_tokens, "the text"); });
}

std::vector<Token> Tokenizer::tokenize_plain(std::string_view text) const {
  return throwing_only_errors([&] { return encode_plain(*implementation_, text, "the text"); });
}

RenderedChat Tokenizer::render_chat(std::span<const Message> messages,
                                    std::string_view chat_template_kwargs) const {
  return throwing_only_errors([&] {
    return render_chat(Request{.messages = {messages.begin(), messages.end()},
                               .chat_template_kwargs = std::string(chat_template_kwargs)});
  });
}

RenderedChat Tokenizer::render_chat(const Request& request) const {
  return throwing_only_errors([&] {
    chat::Prompt prompt = cria::render_chat(chat_template_.get(), *implementation_, request);
    return RenderedChat{std::move(prompt.text), std::move(prompt.tokens)};
  });
}

bool Tokenizer::has_chat_template() const { return chat_template_ && chat_template_->exists(); }

std::string Tokenizer::bos_text() const {
  return std::string(chat_template_ ? chat_template_->special_token("bos_token") : "");
}

std::string Tokenizer::eos_text() const {
  return std::string(chat_template_ ? chat_template_->special_token("eos_token") : "");
}

std::string Tokenizer::detokenize(std::span<const Token> tokens, bool skip_special_tokens) const {
  for (const Token token : tokens) {
    if (implementation_->contains(token)) continue;
    throw Error(ErrorCode::invalid_request, fmt::format("the tokenizer has no id {}", token));
  }
  return throwing_only_errors(
      [&] { return tokenizer::decode(*implementation_, tokens, skip_special_tokens); });
}

std::string_view Tokenizer::token_bytes(Token token) const { return implementation_->bytes(token); }

std::string_view Tokenizer::token_spelling(Token token) const {
  return implementation_->spelling(token);
}

}  // namespace cria
