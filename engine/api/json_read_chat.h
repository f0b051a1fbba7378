#pragma once

// Reads the parts of a request that have the shapes of OpenAI's chats.

#include <string>
#include <vector>

#include "cria/request.h"
#include "engine/base/json.h"

namespace cria::json {

using Kind = JsonView::Kind;

/// For a key that takes JSON either as a value or as text in a string.
std::string json_text_of(JsonView value);

std::vector<Message> read_messages(JsonView list);
std::vector<Tool> read_tools(JsonView list);
ToolChoice read_tool_choice(JsonView choice);

}  // namespace cria::json
