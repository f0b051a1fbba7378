#pragma once

// Example chats, from whose renderings a template's syntax is read. Each thing that they say is a
// word that no template has, so the text between two of those words is the template's own.

#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/chat/reply_syntax.h"

namespace cria::chat {

/// Renders a JSON object of `messages` and other variables, with no prompt for a reply. The result
/// is empty if the template fails or leaves a message out.
using RenderExample = std::function<std::string(const std::string& json)>;

/// `source` is the template's text.
ReasoningSupport find_reasoning_support(const RenderExample& render, std::string_view source);
ToolSupport find_tool_support(const RenderExample& render, const ReasoningSyntax& reasoning);

namespace example {

inline constexpr std::string_view kAsked = "Xasked";
inline constexpr std::string_view kSaid = "Xsaid";
inline constexpr std::string_view kPurpose = "Xpurpose";  ///< The tools' description.
inline constexpr std::string_view kFirstTool = "xtoola";
inline constexpr std::string_view kSecondTool = "xtoolb";
inline constexpr std::string_view kId = "Xcallid00";  ///< Mistral's templates need nine characters.

/// A user's question and a reply with these members, with both tools. Unless they are empty, a
/// `system` prompt comes before, and a `result` after.
std::string chat(std::string_view reply_members, std::string_view system = {},
                 std::string_view result = {});
/// The members of a reply that calls the first tool, and the second too if it has arguments.
std::string calling(std::string_view arguments, std::string_view second_arguments = {},
                    std::string_view text = {});

/// What stands before, between and after `words` in `text`. Empty unless it has them in order.
std::vector<std::string_view> cut_at(std::string_view text,
                                     std::initializer_list<std::string_view> words);

/// What follows the user's question in a rendering, or nothing.
std::string after_question(std::string_view rendering);

}  // namespace example
}  // namespace cria::chat
