#pragma once

// cria's own prompt and syntax for tools, for a template that has none.

#include <cstddef>
#include <vector>

#include "tokenizer/chat/jinja/value.h"
#include "tokenizer/chat/reply_syntax.h"

namespace cria::chat {

CallSyntax plain_call_syntax();

/// A chat in which tools, calls and results have become text.
struct PlainChat {
  Items messages;
  std::vector<size_t> origins;  ///< For each message, the index of the first that it came from.
};

/// `tools` is a list for the system prompt to describe, or none. If the template
/// `asks_for_plain_calls`, only the calls become text.
PlainChat write_tools_as_text(const Items& messages, const Value& tools, const ToolSupport& support,
                              Budget& budget);

}  // namespace cria::chat
