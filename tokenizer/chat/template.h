#pragma once

#include <string_view>

#include "tokenizer/chat/syntax.h"

namespace cria::chat {

/// A Jinja template, with the settings and additions of transformers' `apply_chat_template`.
/// Immutable, so any thread may render it. Every failure is an Error that names its line.
class Template {
 public:
  explicit Template(std::string_view source);

  [[nodiscard]] Text render(const Dict& variables, Budget budget = Budget()) const;

 private:
  Block body_;
};

}  // namespace cria::chat
