#pragma once

#include <string_view>

#include "tools/cli/chat/conversation.h"

/// What can be typed at a chat's prompt in place of a message.
namespace cria::cli {

bool is_slash_command(std::string_view text);

/// Also true for one word that is nearly a command. Any other text is a message, even if it starts
/// with a slash, as a path and Qwen's /no_think do.
bool is_meant_as_command(std::string_view text);

/// Returns whether the chat goes on.
bool obey_slash_command(std::string_view text, Conversation& conversation);

}  // namespace cria::cli
