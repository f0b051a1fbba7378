#pragma once

// The calls of tools in a chat, and their results. Messages are dicts that have a role.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/chat/jinja/value.h"
#include "tokenizer/chat/reply_syntax.h"

namespace cria::chat {

/// Empty unless the member is a string.
std::string_view text_in(const Dict& members, std::string_view key);
/// Empty unless the message has a list of objects as its `tool_calls`.
Items calls_in(const Dict& message);
/// What has the name and arguments: the call's "function", or the call itself.
const Dict& function_of(const Value& call);

/// Nine letters and digits, which every template takes.
std::string call_id(uint64_t hash);

[[nodiscard]] bool has_calls(const Items& messages);

/// Gives each call an id, and each result the id and name of its call. A result with no id answers
/// the first call that has no answer yet and, if it has a name, has that name. For a template that
/// `writes_ids`, all ids become such as `call_id` gives.
void link_results(Items& messages, bool writes_ids);

/// Moves what a template would lose or misplace in a loop of calls: the system prompt into the last
/// message of the user's, and text beside a call into its reasoning. `origins` has an entry for
/// each message.
void fit_loop(const ToolSupport& support, Items& messages, std::vector<size_t>& origins);

/// Puts `paragraph` after `text`, with a blank line between.
void add_paragraph(const Text& paragraph, Text& text);

}  // namespace cria::chat
