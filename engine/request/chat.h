#pragma once

#include <span>
#include <string_view>

#include "cria/tokenizer.h"
#include "tokenizer/text_model.h"

namespace cria {

/// Turns a request's messages into its prompt. `kwargs` is a JSON object, or empty. A null
/// `chat_template` is that of a model with none.
RenderedChat render_chat(const chat::ChatTemplate* chat_template,
                         const tokenizer::Tokenizer& tokenizer, std::span<const Message> messages,
                         std::string_view kwargs);

}  // namespace cria
