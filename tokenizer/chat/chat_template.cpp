#include "tokenizer/chat/chat_template.h"

#include "tokenizer/chat/read_json.h"
#include "tokenizer/json_file.h"
#include "tokenizer/loading.h"
#include "tokenizer/tokenizer_config.h"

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

/// As transformers hands a message to a template: without nulls, and with its reasoning under the
/// names that templates read.
Value prepared(const Dict& message) {
  Dict result;
  for (const auto& [key, value] : message.entries()) {
    if (!value.is(none)) result.set(key, value);
  }
  for (const std::string_view name : {"reasoning_content", "thinking", "reasoning"}) {
    const Value reasoning = member(result, name);
    if (reasoning.is(none)) continue;
    result.set("reasoning_content", reasoning);
    if (result.find("thinking") == nullptr) result.set("thinking", reasoning);
    break;
  }
  // Some templates spell a special token from the role: '<|' + role + '|>'.
  const Value role = member(result, "role");
  for (const std::string_view known :
       {"system", "developer", "user", "assistant", "tool", "function", "ipython"}) {
    if (role.is(string) && role.text().view() == known) result.set("role", Text(known));
  }
  return result;
}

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

Text ChatTemplate::render(const Items& messages, const Dict& arguments, Budget budget) const {
  const Entry& entry = choose(arguments);
  Dict variables = special_tokens_;
  variables.set("add_generation_prompt", true);
  variables.set("tools", Value::none());
  variables.set("documents", Value::none());
  for (const auto& [key, value] : arguments.entries()) {
    const std::string_view name = key.text().view();
    const bool is_token = name == "bos_token" || special_tokens_.find(name) != nullptr;
    if (is_token || name == "messages" || name == "continue_final_message") {
      fail("chat_template_kwargs cannot set {}", tokenizer::quote(name));
    }
    variables.set(key, value);
  }
  Items turns;
  for (const Value& message : messages) turns.push_back(prepared(message.dict()));
  variables.set("messages", std::move(turns));

  if (const auto* error = std::get_if<Error>(&entry.parsed)) throw error->in(entry.file);
  try {
    return std::get<Template>(entry.parsed).render(variables, budget);
  } catch (const Error& error) {
    throw error.in(entry.file);
  }
}

std::string ChatTemplate::sample() const {
  // Both are small, since every load pays for this and searches it for each added token.
  constexpr size_t kWork = size_t{4} << 20;
  constexpr size_t kLongest = 4096;
  Items turns;
  for (const std::string_view role : {"system", "user", "assistant", "user"}) {
    Dict turn;
    turn.set("role", Text(role));
    turn.set("content", Text("Hi"));
    turns.emplace_back(std::move(turn));
  }
  Dict arguments;
  arguments.set("add_generation_prompt", false);
  // Some templates refuse a system prompt.
  for (const Items& messages : {turns, Items(turns.begin() + 1, turns.end())}) {
    try {
      const Text text = render(messages, arguments, Budget(kWork));
      return std::string(text.view().substr(text.size() - std::min(text.size(), kLongest)));
    } catch (const Error&) {
      continue;
    }
  }
  return {};
}

std::string_view ChatTemplate::eos_token() const {
  const Value* token = special_tokens_.find("eos_token");
  return token != nullptr ? token->text().view() : "";
}

}  // namespace cria::chat
