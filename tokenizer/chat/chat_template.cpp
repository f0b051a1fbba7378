#include "tokenizer/chat/chat_template.h"

#include "tokenizer/chat/jinja/read_json.h"
#include "tokenizer/chat/messages.h"
#include "tokenizer/unicode.h"

namespace cria::chat {
namespace {

using enum Value::Kind;

Value member(const Dict& members, std::string_view key) {
  const Value* found = members.find(key);
  return found != nullptr ? *found : Value::none();
}

/// A short chat in which everyone says `kSampleText`.
Items sample_messages(std::initializer_list<std::string_view> roles) {
  Items messages;
  for (const std::string_view role : roles) {
    Dict message;
    message.set("role", Text(role));
    message.set("content", Text(kSampleText));
    messages.emplace_back(std::move(message));
  }
  return messages;
}

// Some templates write a tool's result only after its call.
constexpr std::string_view kToolSample = R"({"messages": [
    {"role": "user", "content": "?"},
    {"role": "assistant", "content": "", "tool_calls": [{"id": "123456789", "type": "function",
        "function": {"name": "f", "arguments": {}}}]},
    {"role": "tool", "name": "f", "tool_call_id": "123456789", "content": "Hi"}],
  "tools": [{"type": "function", "function": {"name": "f", "description": "f",
      "parameters": {"type": "object", "properties": {}, "required": []}}}]})";

}  // namespace

ChatTemplate::ChatTemplate(const tokenizer::TemplateSources& sources) : failure_(sources.failure) {
  for (const auto& [name, token] : sources.special_tokens) special_tokens_.set(name, Text(token));
  for (const auto& [name, source] : sources.templates) {
    try {
      templates_.emplace(name, Entry{source.origin, Template(source.text)});
    } catch (const Error& error) {
      templates_.emplace(name, Entry{source.origin, error});
    }
  }
  learn_markers();
}

const ChatTemplate::Entry& ChatTemplate::choose(const Dict& arguments) const {
  if (failure_) throw Error(*failure_);
  auto found = templates_.find(member(arguments, "tools").is(none) ? "default" : "tool_use");
  if (found == templates_.end()) found = templates_.find("default");
  if (found == templates_.end()) {
    fail("this model has no chat template; give it a prompt instead");
  }
  return found->second;
}

Dict ChatTemplate::variables_with(const Dict& arguments) const {
  Dict variables = special_tokens_;
  variables.set("add_generation_prompt", true);
  variables.set("tools", Value::none());
  variables.set("documents", Value::none());
  for (const auto& [key, value] : arguments.entries()) {
    const std::string_view name = key.text().view();
    const bool is_token = name == "bos_token" || special_tokens_.find(name) != nullptr;
    if (is_token || name == "messages" || name == "continue_final_message") {
      throw Error(ErrorCode::invalid_request, "chat_template_kwargs cannot set " + quote(name),
                  "chat_template_kwargs");
    }
    variables.set(key, value);
  }
  return variables;
}

Prompt ChatTemplate::render(const Items& messages, const Dict& arguments,
                            const tokenizer::Tokenizer& tokenizer, Budget budget) const {
  const Entry& entry = choose(arguments);
  const Dict variables = variables_with(arguments);
  if (const auto* error = std::get_if<Error>(&entry.parsed)) throw with_place(entry.origin, *error);
  const auto& parsed = std::get<Template>(entry.parsed);
  const Messages chat(messages, parsed, budget);
  const Text text = [&] {
    try {
      return chat.render_whole(variables, budget);
    } catch (const Error& error) {
      throw with_place(entry.origin, error);
    }
  }();
  markers_.refuse_forgeries(text, chat, tokenizer);

  std::vector<Range> plain;
  std::vector<Range> trusted;
  for (const Passage& passage : text.callers_ranges()) {
    (chat.is_trusted(passage.author) ? trusted : plain).push_back({passage.begin, passage.end});
  }
  // The template has written BOS if the model wants one, so the tokenizer adds nothing.
  return {std::string(text.view()), tokenizer.encode_rendered(text.view(), plain, trusted)};
}

Text ChatTemplate::render_sample(const Items& messages, const Value& tools) const {
  // Both are small, since every load renders samples and searches one for each added token.
  constexpr size_t kWork = size_t{4} << 20;
  constexpr size_t kLongest = 4096;
  Dict arguments;
  arguments.set("add_generation_prompt", false);
  arguments.set("tools", tools);
  try {
    const auto* parsed = std::get_if<Template>(&choose(arguments).parsed);
    if (parsed == nullptr) return {};
    Budget budget(kWork);
    const Text text =
        Messages(messages, *parsed, budget).render_as_sent(variables_with(arguments), budget);
    size_t start = text.size() - std::min(text.size(), kLongest);
    while (start < text.size() && is_continuation(text.view()[start])) ++start;
    return text.slice(start, text.size());
  } catch (const Error&) {
    return {};
  }
}

void ChatTemplate::learn_markers() {
  Budget budget;
  const Dict tool_use = read_json(kToolSample, budget).dict();
  const Items instructed = sample_messages({"system", "user", "assistant", "user"});
  Text turns = render_sample(instructed);
  // Some templates refuse a system prompt, and some a chat with no tools.
  if (turns.size() == 0) turns = render_sample(sample_messages({"user", "assistant", "user"}));
  sample_ = turns.view();
  if (turns.size() == 0) turns = render_sample(instructed, member(tool_use, "tools"));
  markers_.learn(turns, Markers::Kind::turns);

  Text results = render_sample(member(tool_use, "messages").items(), member(tool_use, "tools"));
  if (results.size() == 0) results = render_sample(sample_messages({"user", "assistant", "tool"}));
  markers_.learn(results, Markers::Kind::results);
}

std::string_view ChatTemplate::eos_token() const {
  const Value* token = special_tokens_.find("eos_token");
  return token != nullptr ? token->text().view() : "";
}

}  // namespace cria::chat
