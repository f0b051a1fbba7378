#include "engine/request/chat.h"

#include <fmt/format.h>

#include <string>
#include <utility>

#include "engine/base/utf8.h"
#include "engine/request/request_checks.h"
#include "tokenizer/chat/chat_template.h"
#include "tokenizer/chat/jinja/read_json.h"

namespace cria {
namespace {

/// Reads a field of `Request` that holds a JSON object as text.
chat::Dict read_object(std::string_view json, const std::string& parameter, chat::Budget& budget) {
  if (json.empty()) return {};
  try {
    return chat::read_json(json, budget).dict();
  } catch (const Error& error) {
    refuse(parameter, fmt::format("{}: {}", parameter, error.what()));
  }
}

/// `place` is such as "messages[2]".
chat::Value to_template_value(const Message& message, const std::string& place,
                              chat::Budget& budget) {
  chat::Dict members;
  const auto add = [&](std::string_view key, const std::string& text) {
    const std::string parameter = fmt::format("{}.{}", place, key);
    require_utf8(text, parameter, parameter);
    try {
      budget.spend(8 * chat::Budget::kOperation + text.size());
      members.set(key, chat::Text(text, chat::Author::caller));
    } catch (const Error& error) {
      refuse(parameter, fmt::format("{}: {}", parameter, error.what()));
    }
  };
  if (message.role.empty()) refuse(place + ".role", place + ".role is missing");
  add("role", message.role);
  if (message.content) add("content", *message.content);
  const chat::Dict extra = read_object(message.extra, place + ".extra", budget);
  for (const auto& [key, value] : extra.entries()) {
    const std::string_view name = key.text().view();
    if (name == "role" || name == "content") {
      refuse(place + ".extra", fmt::format("{}.extra cannot set {}", place, name));
    }
    members.set(key, value);
  }
  return members;
}

}  // namespace

RenderedChat render_chat(const chat::ChatTemplate* chat_template,
                         const tokenizer::Tokenizer& tokenizer, std::span<const Message> messages,
                         std::string_view kwargs) {
  if (messages.empty()) refuse("messages", "messages is empty");
  chat::Budget budget;
  chat::Items turns;
  for (const Message& message : messages) {
    turns.push_back(to_template_value(message, fmt::format("messages[{}]", turns.size()), budget));
  }
  const chat::Dict arguments = read_object(kwargs, "chat_template_kwargs", budget);
  const chat::ChatTemplate absent;
  chat::Prompt prompt = reading_key("messages", [&] {
    return (chat_template != nullptr ? *chat_template : absent)
        .render(turns, arguments, tokenizer, budget);
  });
  return {std::move(prompt.text), std::move(prompt.tokens)};
}

}  // namespace cria
