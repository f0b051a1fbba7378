#pragma once

#include <memory>
#include <string_view>

#include "tokenizer/tokenizer.h"

namespace cria {

namespace chat {
class ChatTemplate;
}

/// What a checkpoint says about text. Copies share it, and any thread may use it.
struct TextModel {
  std::shared_ptr<const tokenizer::Tokenizer> tokenizer;
  /// Null stands for a template that does not exist: the model takes prompts, and refuses chats.
  std::shared_ptr<const chat::ChatTemplate> chat_template;
};

}  // namespace cria
