#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cria/export.h"
#include "cria/request.h"

namespace cria {

namespace chat {
class ChatTemplate;
}
namespace tokenizer {
class Tokenizer;
}

/// A chat as the model is given it.
struct RenderedChat {
  std::string text{};
  /// Not always the tokens of `text`: an added token that a user spells stays text here.
  std::vector<Token> tokens{};
};

/// A checkpoint's tokenizer without its weights. Copies are cheap, and any thread may use one.
class CRIA_API Tokenizer {
 public:
  /// Loads it from a checkpoint folder or a GGUF file. Throws `Error`. `chat_template` is as in
  /// `EngineOptions`.
  explicit Tokenizer(const std::filesystem::path& model, std::string_view chat_template = {});

  /// Encodes UTF-8 text; with special tokens, exactly as `Request::prompt` would be.
  [[nodiscard]] std::vector<Token> tokenize(std::string_view text,
                                            bool add_special_tokens = true) const;

  /// Encodes a document from elsewhere as plain text: no added token comes from it, whatever it
  /// spells, and none such as BOS is put around it.
  [[nodiscard]] std::vector<Token> tokenize_plain(std::string_view text) const;

  /// The prompt of a `Request` with these fields. Throws if the checkpoint has no chat template,
  /// or one that is damaged, or refuses or leaves out any of these messages.
  [[nodiscard]] RenderedChat render_chat(std::span<const Message> messages,
                                         std::string_view chat_template_kwargs = {}) const;
  /// The same, with every field of the request that the template is given. It knows no
  /// context, so it drops no message.
  [[nodiscard]] RenderedChat render_chat(const Request& request) const;

  /// Whether the checkpoint comes with a chat template, sound or not.
  [[nodiscard]] bool has_chat_template() const;

  /// The spelling of the tokenizer's start-of-sequence token, which it may never add, or nothing.
  [[nodiscard]] std::string bos_text() const;

  /// The spelling of the tokenizer's end-of-sequence token, or nothing. Output stops at it, even if
  /// the model's config names another.
  [[nodiscard]] std::string eos_text() const;

  /// The text of `tokens`. Throws for an id that the tokenizer lacks.
  [[nodiscard]] std::string detokenize(std::span<const Token> tokens,
                                       bool skip_special_tokens = true) const;

  /// The bytes that `token` adds to a text, which may be part of a character. Empty for a special
  /// token, and for an id that the tokenizer lacks. The view lasts as long as any copy of the
  /// tokenizer.
  [[nodiscard]] std::string_view token_bytes(Token token) const;

  /// As `token_bytes`, except that a special token is spelt, such as `<|im_end|>`.
  [[nodiscard]] std::string_view token_spelling(Token token) const;

 private:
  friend class Runtime;
  Tokenizer(std::shared_ptr<const tokenizer::Tokenizer> implementation,
            std::shared_ptr<const chat::ChatTemplate> chat_template);

  std::shared_ptr<const tokenizer::Tokenizer> implementation_;
  std::shared_ptr<const chat::ChatTemplate> chat_template_;
};

}  // namespace cria
