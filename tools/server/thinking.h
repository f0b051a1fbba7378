#pragma once

#include <initializer_list>
#include <optional>
#include <string>

#include "tools/server/fields.h"

namespace cria::server {

/// What a client asks of a model's reasoning. What is unset is left to the template.
struct Thinking {
  /// `effort` is a word such as "low". "none" turns reasoning off, and the others turn it on.
  static Thinking of_effort(const std::optional<JsonView>& effort);

  std::optional<bool> is_on;
  std::string effort;
};

/// Sets a chat's `max_reasoning_tokens`, and its `chat_template_kwargs`. Those also get the keys
/// that `variables` names. What the client put there itself has the last word, as in vLLM.
void translate_thinking(Fields& fields, const Thinking& thinking,
                        std::initializer_list<const char*> variables = {});

}  // namespace cria::server
