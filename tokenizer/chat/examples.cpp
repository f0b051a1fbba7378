#include "tokenizer/chat/examples.h"

#include <fmt/format.h>

namespace cria::chat::example {

std::string chat(std::string_view reply_members, std::string_view system, std::string_view result) {
  const auto tool = [](std::string_view name) {
    return fmt::format(R"({{"type": "function", "function": {{"name": "{}", "description": "{}",
        "parameters": {{"type": "object", "required": [],
                        "properties": {{"p": {{"type": "string", "description": "p"}}}}}}}}}})",
                       name, kPurpose);
  };
  std::string messages = fmt::format(
      R"({{"role": "user", "content": "{}"}}, {{"role": "assistant", {}}})", kAsked, reply_members);
  if (!system.empty())
    messages.insert(0, fmt::format(R"({{"role": "system", "content": "{}"}},)", system));
  if (!result.empty()) {
    messages +=
        fmt::format(R"(, {{"role": "tool", "name": "{}", "tool_call_id": "{}", "content": "{}"}})",
                    kFirstTool, kId, result);
  }
  return fmt::format(R"({{"tools": [{}, {}], "enable_thinking": true, "messages": [{}]}})",
                     tool(kFirstTool), tool(kSecondTool), messages);
}

std::string calling(std::string_view arguments, std::string_view second_arguments,
                    std::string_view text) {
  const auto call = [](std::string_view name, std::string_view values) {
    return fmt::format(
        R"({{"id": "{}", "type": "function", "function": {{"name": "{}", "arguments": {}}}}})", kId,
        name, values);
  };
  std::string calls = call(kFirstTool, arguments);
  if (!second_arguments.empty()) calls += ',' + call(kSecondTool, second_arguments);
  return fmt::format(R"("content": "{}", "tool_calls": [{}])", text, calls);
}

std::vector<std::string_view> cut_at(std::string_view text,
                                     std::initializer_list<std::string_view> words) {
  std::vector<std::string_view> pieces;
  for (const std::string_view word : words) {
    const size_t at = text.find(word);
    if (at == std::string_view::npos) return {};
    pieces.push_back(text.substr(0, at));
    text.remove_prefix(at + word.size());
  }
  pieces.push_back(text);
  return pieces;
}

std::string after_question(std::string_view rendering) {
  const std::vector<std::string_view> pieces = cut_at(rendering, {kAsked});
  return pieces.empty() ? std::string() : std::string(pieces[1]);
}

}  // namespace cria::chat::example
