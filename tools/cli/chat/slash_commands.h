#pragma once

#include <string_view>

#include "tools/cli/chat/conversation.h"

/// What can be typed at a chat's prompt in place of a message.
namespace cria::cli {

/// Whether the text is a command, or one word that is nearly one. Any other is a message, even if
/// it starts with a slash, as a path and Qwen's /no_think do.
bool is_slash_command(std::string_view text);

/// Returns whether the chat goes on.
bool obey_slash_command(std::string_view text, Conversation& conversation);

}  // namespace cria::cli
