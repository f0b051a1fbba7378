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

namespace tokenizer {
class Tokenizer;
}

/// A checkpoint's tokenizer without its weights. Copies are cheap, and any thread may use one.
class CRIA_API Tokenizer {
 public:
  /// Loads it from a checkpoint folder. Throws `Error`.
  explicit Tokenizer(const std::filesystem::path& folder);

  /// Encodes UTF-8 text; with special tokens, exactly as `Request::prompt` would be.
  [[nodiscard]] std::vector<Token> tokenize(std::string_view text,
                                            bool add_special_tokens = true) const;

  /// The text of `tokens`, without special tokens. Throws for an id that the tokenizer lacks.
  [[nodiscard]] std::string detokenize(std::span<const Token> tokens) const;

  /// The bytes that `token` adds to a text, which may be part of a character. Empty for a special
  /// token, and for an id that the tokenizer lacks.
  [[nodiscard]] std::string_view token_bytes(Token token) const;

 private:
  friend class Runtime;
  explicit Tokenizer(std::shared_ptr<const tokenizer::Tokenizer> implementation);

  std::shared_ptr<const tokenizer::Tokenizer> implementation_;
};

}  // namespace cria
