#include "tokenizer/chat/chat_template.h"

#include "tokenizer/chat/jinja/read_json.h"
#include "tokenizer/chat/messages.h"
#include "tokenizer/readers/json_file.h"
#include "tokenizer/readers/loading.h"
#include "tokenizer/readers/tokenizer_config.h"
#include "tokenizer/unicode.h"

namespace cria::chat {
namespace {

namespace fs = std::filesystem;
using enum Value::Kind;
using tokenizer::is_present;

constexpr const char* kConfig = "tokenizer_config.json";
constexpr std::pair<const char*, const char*> kTemplateFiles[] = {
    {"default", "chat_template.jinja"}, {"tool_use", "additional_chat_templates/tool_use.jinja"}};
constexpr std::pair<std::string_view, std::string_view> kLlamaTokens[] = {
    {"bos_token", "<s>"}, {"eos_token", "</s>"}, {"unk_token", "<unk>"}};

/// Calls `read`, and blames the file for any failure.
template <class Read>
auto from_file(std::string_view name, const Read& read) {
  try {
    return read();
  } catch (const std::runtime_error& error) {
    throw Error(Error::Kind::damaged, error.what()).in(name);
  }
}

/// Empty if there is no such file.
Dict read_config(const fs::path& folder) {
  if (!is_present(folder / kConfig)) return {};
  return from_file(kConfig, [&] {
    Budget budget;
    return read_json(tokenizer::read_json_text(folder / kConfig), Author::checkpoint, budget)
        .dict();
  });
}

Dict read_special_tokens(const fs::path& folder, const Dict& config) {
  const tokenizer::TokenizerConfig named = tokenizer::read_tokenizer_config(folder);
  Dict tokens;
  // transformers' Llama tokenizer has these unless the config names others, or null.
  if (named.is_llama_class || is_present(folder / "tokenizer.model")) {
    for (const auto& [role, token] : kLlamaTokens) {
      if (config.find(role) == nullptr) tokens.set(role, Text(token));
    }
  }
  for (const auto& [role, token] : named.spellings) tokens.set(role, Text(token));
  return tokens;
}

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

ChatTemplate::ChatTemplate(const fs::path& folder) {
  try {
    const Dict config = read_config(folder);
    special_tokens_ = read_special_tokens(folder, config);
    for (const auto& [name, file] : kTemplateFiles) {
      const fs::path path = folder / file;
      if (!is_present(path)) continue;
      add(name, file, from_file(file, [&] { return tokenizer::read_contents(path); }));
    }
    if (!templates_.contains("default")) {
      from_file(fmt::format("{}: chat_template", kConfig),
                [&] { add_from_config(member(config, "chat_template")); });
    }
    study_samples();
  } catch (const Error& error) {
    failure_ = error;
  } catch (const tokenizer::LoadError& error) {
    failure_ = Error(Error::Kind::damaged, error.what());
  }
}

void ChatTemplate::add(const std::string& name, const std::string& file, std::string_view source) {
  try {
    templates_.emplace(name, Entry{file, Template(source)});
  } catch (const Error& error) {
    templates_.emplace(name, Entry{file, error});
  }
}

void ChatTemplate::add_from_config(const Value& entry) {
  const std::string file = fmt::format("the chat template in {}", kConfig);
  if (!entry.is_true()) return;
  if (entry.is(string)) return add("default", file, entry.text().view());
  for (const Value& named : entry.items()) {
    const std::string name(member(named.dict(), "name").text().view());
    if ((name != "default" && name != "tool_use") || templates_.contains(name)) continue;
    add(name, file, member(named.dict(), "template").text().view());
  }
  if (!templates_.contains("default")) fail("none of the templates is named \"default\"");
}

const ChatTemplate::Entry& ChatTemplate::choose(const Dict& arguments) const {
  if (failure_) throw Error(*failure_);
  auto found = templates_.find(member(arguments, "tools").is(none) ? "default" : "tool_use");
  if (found == templates_.end()) found = templates_.find("default");
  if (found == templates_.end()) {
    fail("this model has no chat template, in chat_template.jinja or {}; give it a prompt instead",
         kConfig);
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
      fail("chat_template_kwargs cannot set {}", quote(name));
    }
    variables.set(key, value);
  }
  return variables;
}

Prompt ChatTemplate::render(const Items& messages, const Dict& arguments,
                            const tokenizer::Tokenizer& tokenizer, Budget budget) const {
  const Entry& entry = choose(arguments);
  const Dict variables = variables_with(arguments);
  if (const auto* error = std::get_if<Error>(&entry.parsed)) throw error->in(entry.file);
  const auto& parsed = std::get<Template>(entry.parsed);
  const Messages chat(messages, parsed, budget);
  const Text text = [&] {
    try {
      return chat.render_whole(variables, budget);
    } catch (const Error& error) {
      throw error.in(entry.file);
    }
  }();
  markers_.refuse_imitations(text, chat, tokenizer);

  std::vector<Range> plain;
  std::vector<Range> trusted;
  for (const Passage& passage : text.callers_ranges()) {
    (chat.is_trusted(passage.author) ? trusted : plain).push_back({passage.begin, passage.end});
  }
  // The template has written BOS if the model wants one, so the tokenizer adds nothing.
  return {std::string(text.view()), tokenizer.encode_rendered(text.view(), plain, trusted)};
}

Text ChatTemplate::render_sample(const Items& messages, const Value& tools) const {
  // Both are small, since every load pays for this and searches it for each added token.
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

void ChatTemplate::study_samples() {
  Budget budget;
  const Dict tool_use = read_json(kToolSample, Author::caller, budget).dict();
  const Items instructed = sample_messages({"system", "user", "assistant", "user"});
  Text turns = render_sample(instructed);
  // Some templates refuse a system prompt, and some a chat with no tools.
  if (turns.size() == 0) turns = render_sample(sample_messages({"user", "assistant", "user"}));
  sample_ = turns.view();
  if (turns.size() == 0) turns = render_sample(instructed, member(tool_use, "tools"));
  markers_.learn(turns, Markers::Of::turns);

  Text results = render_sample(member(tool_use, "messages").items(), member(tool_use, "tools"));
  if (results.size() == 0) results = render_sample(sample_messages({"user", "assistant", "tool"}));
  markers_.learn(results, Markers::Of::results);
}

std::string_view ChatTemplate::eos_token() const {
  const Value* token = special_tokens_.find("eos_token");
  return token != nullptr ? token->text().view() : "";
}

}  // namespace cria::chat
