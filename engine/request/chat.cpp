#include "engine/request/chat.h"

#include "cria/error.h"
#include "engine/request/text.h"
#include "tokenizer/chat/chat_template.h"
#include "tokenizer/chat/jinja/printing.h"
#include "tokenizer/chat/jinja/read_json.h"

namespace cria {
namespace {

using chat::Author;
using chat::Budget;
using chat::Dict;
using chat::Text;
using chat::Value;

/// `what` names the part of the request that `call` reads, if it reads just one.
template <class Call>
auto translating_errors(const std::string& what, const Call& call) {
  try {
    return call();
  } catch (const chat::Error& error) {
    using Kind = chat::Error::Kind;
    const ErrorCode code = error.kind() == Kind::refused       ? ErrorCode::invalid_request
                           : error.kind() == Kind::unsupported ? ErrorCode::unsupported
                                                               : ErrorCode::invalid_checkpoint;
    throw Error(code, (what.empty() ? error : error.in(what)).what());
  }
}

Dict parse_object(std::string_view json, const std::string& what, Budget& budget) {
  if (json.empty()) return {};
  return translating_errors(what,
                            [&] { return chat::read_json(json, Author::caller, budget).dict(); });
}

Value to_value(const Message& message, const std::string& what, Budget& budget) {
  Dict members;
  const auto add = [&](std::string_view key, const std::string& text) {
    budget.spend(8 * Budget::kStep + text.size());
    require_utf8(text, fmt::format("{}.{}", what, key));
    members.set(key, Text(text, Author::caller));
  };
  if (message.role.empty()) chat::fail("role is missing");
  add("role", message.role);
  if (message.content) add("content", *message.content);
  const Dict extra = parse_object(message.extra, what + ".extra", budget);
  for (const auto& [key, value] : extra.entries()) {
    const std::string_view name = key.text().view();
    if (name == "role" || name == "content") chat::fail("extra cannot set {}", name);
    members.set(key, value);
  }
  return members;
}

/// Null if the key is absent or its value is null.
const Value* find_given(const Dict& members, std::string_view key) {
  const Value* found = members.find(key);
  return found == nullptr || found->is(Value::Kind::none) ? nullptr : found;
}

std::string string_at(const Dict& members, std::string_view key) {
  const Value* found = find_given(members, key);
  if (found == nullptr) chat::fail("{} is missing", key);
  if (!found->is(Value::Kind::string)) {
    chat::fail("{} must be a string, got {}", key, found->describe());
  }
  return std::string(found->text().view());
}

/// Content in OpenAI's other form. Its parts become lines, since most templates need a string.
std::string join_parts(const chat::Items& parts) {
  std::string content;
  for (const Value& part : parts) {
    if (!part.is(Value::Kind::dict) || string_at(part.dict(), "type") != "text") {
      chat::fail(R"(each part of content must be like {{"type": "text", "text": "..."}})");
    }
    if (&part != parts.data()) content += '\n';
    content += string_at(part.dict(), "text");
  }
  return content;
}

std::string write_object(const Value& object, Budget& budget) {
  if (object.dict().entries().empty()) return {};
  return std::string(chat::to_json(object, {}, budget).view());
}

Message to_message(const Dict& members, Budget& budget) {
  Message message{.role = string_at(members, "role")};
  if (const Value* content = find_given(members, "content")) {
    message.content =
        content->has_items() ? join_parts(content->items()) : string_at(members, "content");
  }
  Dict extra;
  for (const auto& [key, value] : members.entries()) {
    if (key.text().view() != "role" && key.text().view() != "content") extra.set(key, value);
  }
  message.extra = write_object(std::move(extra), budget);
  return message;
}

std::string name_of_message(size_t index) { return fmt::format("messages[{}]", index); }

}  // namespace

std::shared_ptr<const chat::ChatTemplate> load_chat_template(const std::filesystem::path& folder) {
  return std::make_shared<const chat::ChatTemplate>(folder);
}

RenderedChat render_chat(const chat::ChatTemplate* chat_template,
                         const tokenizer::Tokenizer& tokenizer, std::span<const Message> messages,
                         std::string_view kwargs) {
  if (messages.empty()) throw Error(ErrorCode::invalid_request, "messages is empty");
  Budget budget;
  chat::Items turns;
  for (const Message& message : messages) {
    const std::string what = name_of_message(turns.size());
    turns.push_back(translating_errors(what, [&] { return to_value(message, what, budget); }));
  }
  const Dict arguments = parse_object(kwargs, "chat_template_kwargs", budget);
  const chat::ChatTemplate absent;
  chat::Prompt prompt = translating_errors("", [&] {
    return (chat_template != nullptr ? *chat_template : absent)
        .render(turns, arguments, tokenizer, budget);
  });
  return {std::move(prompt.text), std::move(prompt.tokens)};
}

std::string chat_eos(const chat::ChatTemplate& chat_template) {
  return std::string(chat_template.eos_token());
}

void read_ordered_keys(std::string_view json, Request& request) {
  Budget budget;
  const Dict members = parse_object(json, "the request", budget);
  if (const Value* kwargs = find_given(members, "chat_template_kwargs")) {
    request.chat_template_kwargs =
        translating_errors("chat_template_kwargs", [&] { return write_object(*kwargs, budget); });
  }
  if (const Value* schema = find_given(members, "json_schema")) {
    request.json_schema = translating_errors("json_schema", [&] {
      const bool is_text = schema->is(Value::Kind::string);
      return std::string((is_text ? schema->text() : chat::to_json(*schema, {}, budget)).view());
    });
  }
  const Value* messages = find_given(members, "messages");
  if (messages == nullptr) return;
  if (!messages->has_items() || messages->items().empty()) {
    throw Error(ErrorCode::invalid_request, "messages must be an array of one or more objects");
  }
  for (const Value& message : messages->items()) {
    request.messages.push_back(translating_errors(name_of_message(request.messages.size()), [&] {
      return to_message(message.dict(), budget);
    }));
  }
}

}  // namespace cria
