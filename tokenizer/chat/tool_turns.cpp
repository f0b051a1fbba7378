#include "tokenizer/chat/tool_turns.h"

#include <algorithm>
#include <deque>
#include <functional>

#include "tokenizer/chat/messages.h"

namespace cria::chat {
namespace {

using enum Value::Kind;

constexpr size_t kIdSize = 9;

Text from_caller(std::string_view text) { return Text(text, Author::caller); }

}  // namespace

std::string_view text_in(const Dict& members, std::string_view key) {
  const Value* found = members.find(key);
  return found != nullptr && found->is(string) ? found->text().view() : "";
}

Items calls_in(const Dict& message) {
  const Value* calls = message.find("tool_calls");
  const auto is_object = [](const Value& call) { return call.is(dict); };
  if (calls == nullptr || !calls->is(list) || !std::ranges::all_of(calls->items(), is_object))
    return {};
  return calls->items();
}

const Dict& function_of(const Value& call) {
  const Value* nested = call.dict().find("function");
  return nested != nullptr && nested->is(dict) ? nested->dict() : call.dict();
}

std::string call_id(uint64_t hash) {
  constexpr std::string_view kDigits =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
  std::string id;
  for (; id.size() < kIdSize; hash /= kDigits.size()) id += kDigits[hash % kDigits.size()];
  return id;
}

bool has_calls(const Items& messages) {
  return std::ranges::any_of(
      messages, [](const Value& message) { return !calls_in(message.dict()).empty(); });
}

void link_results(Items& messages, bool writes_ids) {
  const auto fitted = [&](std::string_view id) {
    const bool fits = id.size() == kIdSize && std::ranges::all_of(id, is_id_character);
    return fits || !writes_ids ? std::string(id) : call_id(std::hash<std::string_view>()(id));
  };
  struct Asked {
    std::string id;
    std::string name;
  };
  // Results mostly come in the order of their calls. One that is far from that is not looked for.
  constexpr ptrdiff_t kFurthest = 256;
  std::deque<Asked> unanswered;
  uint64_t count = 0;
  for (Value& value : messages) {
    Items calls = calls_in(value.dict());
    if (calls.empty() && text_in(value.dict(), "role") != "tool") continue;
    Dict message = value.dict();
    if (!calls.empty()) {
      unanswered.clear();
      for (Value& call : calls) {
        const std::string_view given = text_in(call.dict(), "id");
        unanswered.push_back({given.empty() ? call_id(++count) : fitted(given),
                              std::string(text_in(function_of(call), "name"))});
        Dict members = call.dict();
        members.set("id", from_caller(unanswered.back().id));
        call = std::move(members);
      }
      message.set("tool_calls", std::move(calls));
    } else {
      const std::string_view given = text_in(message, "tool_call_id");
      Asked answered{given.empty() ? "" : fitted(given), std::string(text_in(message, "name"))};
      const auto end = unanswered.begin() + std::min(std::ssize(unanswered), kFurthest);
      const auto found = std::find_if(unanswered.begin(), end, [&](const Asked& call) {
        if (!answered.id.empty()) return call.id == answered.id;
        return answered.name.empty() || call.name == answered.name;
      });
      if (found != end) {
        answered = std::move(*found);
        unanswered.erase(found);
      }
      if (!answered.id.empty()) message.set("tool_call_id", from_caller(answered.id));
      if (!answered.name.empty()) message.set("name", from_caller(answered.name));
    }
    value = std::move(message);
  }
}

void fit_loop(const ToolSupport& support, Items& messages, std::vector<size_t>& origins) {
  const auto role_of = [](const Value& message) { return text_in(message.dict(), "role"); };
  for (Value& value : messages) {
    if (!support.misplaces_text || calls_in(value.dict()).empty()) continue;
    Dict message = value.dict();
    const Value* given = reasoning_in(message);
    Text reasoning = given != nullptr && given->is(string) ? given->text() : Text();
    add_paragraph(from_caller(text_in(message, "content")), reasoning);
    message.set("content", Text());
    for (const char* key : {"reasoning", "reasoning_content"}) message.set(key, reasoning);
    value = std::move(message);
  }

  if (!support.takes_system || support.keeps_system_after_results ||
      role_of(messages.front()) != "system" || role_of(messages.back()) != "tool") {
    return;
  }
  const auto asked = std::ranges::find(messages.rbegin(), messages.rend(), "user", role_of);
  if (asked == messages.rend()) return;
  Text content = from_caller(text_in(messages.front().dict(), "content"));
  Dict question = asked->dict();
  add_paragraph(from_caller(text_in(question, "content")), content);
  question.set("content", std::move(content));
  *asked = std::move(question);
  messages.erase(messages.begin());
  origins.erase(origins.begin());
}

void add_paragraph(const Text& paragraph, Text& text) {
  if (text.size() > 0 && paragraph.size() > 0) text.append("\n\n", Author::caller);
  text.append(paragraph);
}

}  // namespace cria::chat
