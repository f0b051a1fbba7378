#include "tokenizer/chat/chat_template.h"

#include "tokenizer/chat/examples.h"
#include "tokenizer/chat/jinja/read_json.h"
#include "tokenizer/chat/messages.h"
#include "tokenizer/chat/tags.h"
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

/// As in transformers, content that the template trims is trimmed here too.
Text before_mark(const Text& whole) {
  const std::string_view view = whole.view();
  size_t end = view.rfind(kEndingMark.substr(0, kEndingMark.size() - 1));
  if (end == std::string_view::npos) {
    throw Error(ErrorCode::invalid_request,
                "it changes the end of the last message, which therefore cannot be continued",
                "continue_final_message");
  }
  if (!view.substr(end).starts_with(kEndingMark)) {
    end = view.substr(0, end).find_last_not_of(kWhiteSpace) + 1;
  }
  return whole.slice(0, end);
}

/// Only the template, and the assistant in a message that is continued, can open reasoning.
ReplyStart start_of_reply(const Text& prompt, const Messages& chat, const ReasoningSyntax& syntax,
                          Ending ending) {
  size_t begin = 0;
  bool has_reply_text = false;
  for (const Passage& passage : prompt.callers_ranges()) {
    const bool is_continued = ending == Ending::at_mark && chat.is_last_reply(passage.author);
    if (!is_continued) begin = passage.end;
    has_reply_text |= is_continued;
  }
  const std::string_view tail = Padded(prompt.view().substr(begin)).core;
  if (tail.ends_with(syntax.close)) return ReplyStart::after_reasoning;
  const size_t open = tail.rfind(syntax.open);
  const bool is_open =
      open != std::string_view::npos && tail.find(syntax.close, open) == std::string_view::npos;
  if (is_open && (has_reply_text || tail.ends_with(syntax.open))) return ReplyStart::in_reasoning;
  return has_reply_text ? ReplyStart::in_text : ReplyStart::fresh;
}

// Samples are rendered at every load.
constexpr size_t kSampleWork = size_t{4} << 20;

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
  if (!sources.templates.contains("default")) return;
  const RenderExample render = [this](const std::string& json) { return render_example(json); };
  reasoning_ = find_reasoning_support(render, sources.templates.at("default").text);
  tools_ = find_tool_support(render, reasoning_.syntax);
  if (!tools_.calls) return;
  // Strings that have no escapes end at this.
  const std::optional<ParameterSyntax>& parameters = tools_.calls->parameters;
  const Padded closer(parameters ? parameters->after_value : tools_.calls->quote);
  if (!closer.core.empty()) markers_.add(closer.core, closer.core, Markers::Kind::value);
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
                            const tokenizer::Tokenizer& tokenizer, Budget budget, Ending ending,
                            std::span<const size_t> origins) const {
  const Entry& entry = choose(arguments);
  Dict variables = variables_with(arguments);
  if (ending == Ending::at_mark) variables.set("add_generation_prompt", false);
  if (const auto* error = std::get_if<Error>(&entry.parsed)) throw with_place(entry.origin, *error);
  const auto& parsed = std::get<Template>(entry.parsed);
  const bool lacks_key = reasoning_.is_expected && !reasoning_.has_key;
  const Messages chat(messages, parsed, budget,
                      {lacks_key ? &reasoning_.syntax : nullptr, origins});
  const Text text = [&] {
    try {
      if (ending == Ending::at_mark) return before_mark(chat.render_whole(variables, budget));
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
  return {std::string(text.view()), tokenizer.encode_rendered(text.view(), plain, trusted),
          start_of_reply(text, chat, reasoning_.syntax, ending)};
}

std::string ChatTemplate::render_example(const std::string& json) const {
  try {
    Budget budget(kSampleWork);
    const Dict example = read_json(json, budget).dict();
    Dict arguments = without(example, "messages");
    arguments.set("add_generation_prompt", false);
    const auto* parsed = std::get_if<Template>(&choose(arguments).parsed);
    if (parsed == nullptr) return {};
    const Messages chat(member(example, "messages").items(), *parsed, budget);
    return std::string(chat.render_whole(variables_with(arguments), budget).view());
  } catch (const Error&) {
    return {};
  }
}

Text ChatTemplate::render_sample(const Items& messages, const Value& tools) const {
  constexpr size_t kLongest = 4096;  // since a sample is searched for each added token
  Dict arguments;
  arguments.set("add_generation_prompt", false);
  arguments.set("tools", tools);
  try {
    const auto* parsed = std::get_if<Template>(&choose(arguments).parsed);
    if (parsed == nullptr) return {};
    Budget budget(kSampleWork);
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

std::string_view ChatTemplate::special_token(std::string_view role) const {
  const Value* token = special_tokens_.find(role);
  return token != nullptr ? token->text().view() : "";
}

}  // namespace cria::chat
