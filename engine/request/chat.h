#pragma once

#include <span>

#include "cria/request.h"
#include "tokenizer/chat/chat_template.h"

namespace cria {

/// Turns a request's messages and tools into its prompt. A null `chat_template` is that of a model
/// with none. If `kept` has any indices, only those messages are used.
chat::Prompt render_chat(const chat::ChatTemplate* chat_template,
                         const tokenizer::Tokenizer& tokenizer, const Request& request,
                         std::span<const size_t> kept = {});

}  // namespace cria
