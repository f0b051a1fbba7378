#include "tokenizer/chat/messages.h"

#include <algorithm>
#include <array>

#include "tokenizer/chat/jinja/printing.h"
#include "tokenizer/chat/jinja/read_json.h"
#include "tokenizer/chat/jinja/strings.h"

namespace cria::chat {
namespace {

using enum Value::Kind;

constexpr auto kRoles = std::to_array<std::string_view>(
    {"system", "developer", "user", "assistant", "tool", "function", "ipython"});
constexpr auto kReasoningKeys =
    std::to_array<std::string_view>({"reasoning_content", "thinking", "reasoning"});

size_t index_of(Author part) {
  return static_cast<size_t>(part) - static_cast<size_t>(Author::first_part);
}

Author author_of(size_t index) {
  return static_cast<Author>(index + static_cast<size_t>(Author::first_part));
}

bool is_blank(const Text& text) {
  const Range kept = stripped(text.view(), Side::both);
  return kept.begin == kept.end;
}

/// A role that is known counts as the template's own text, since some templates spell a special
/// token from it: '<|' + role + '|>'.
std::optional<Text> known_role(const Text& role, const Template& chat_template, Budget& budget) {
  const Text lower = change_case(role, Case::lower, budget);
  if (lower.view() == "developer" && !chat_template.mentions("developer")) return Text("system");
  if (std::ranges::count(kRoles, lower.view()) > 0) return Text(lower.view());
  if (chat_template.mentions(lower.view())) return Text(lower.view(), Author::caller);
  return std::nullopt;
}

/// As transformers does, gives a message's reasoning under the names that templates read.
void alias_reasoning(Dict& members) {
  const Value* given = reasoning_in(members);
  if (given == nullptr) return;
  const Value reasoning = *given;
  members.set("reasoning_content", reasoning);
  if (members.find("thinking") == nullptr) members.set("thinking", reasoning);
}

void put_reasoning_in_content(const ReasoningSyntax& syntax, Dict& members) {
  const Value* reasoning = members.find("reasoning_content");
  if (reasoning == nullptr || !reasoning->is(string) || is_blank(reasoning->text())) return;
  Text whole(syntax.open + syntax.after_open);
  whole.append(reasoning->text());
  whole.append(syntax.before_close + syntax.close + syntax.gap);
  if (const Value& content = *members.find("content"); content.is(string))
    whole.append(content.text());
  members.set("content", std::move(whole));
}

Dict with(Dict members, std::string_view key, Value value) {
  members.set(key, std::move(value));
  return members;
}

}  // namespace

Value parsed_arguments(const Value& arguments, Budget& budget) {
  if (!arguments.is(string)) return arguments;
  if (is_blank(arguments.text())) return Dict();
  try {
    return read_json(arguments.text().view(), budget);
  } catch (const Error&) {
    return arguments;
  }
}

const Value* reasoning_in(const Dict& message) {
  for (const std::string_view name : kReasoningKeys) {
    if (const Value* found = message.find(name); found != nullptr && !found->is(none)) return found;
  }
  return nullptr;
}

Dict without(const Dict& members, std::string_view unwanted) {
  Dict rest;
  for (const auto& [key, value] : members.entries()) {
    if (key.text().view() != unwanted) rest.set(key, value);
  }
  return rest;
}

Messages::Messages(const Items& messages, const Template& chat_template, Budget& budget,
                   Settings settings)
    : template_(chat_template), settings_(settings) {
  for (const Value& message : messages) {
    try {
      turns_.push_back(make_turn(message.dict(), budget));
    } catch (const Error& error) {
      throw with_place(place_of(turns_.size()), error);
    }
  }
}

Messages::Turn Messages::make_turn(const Dict& message, Budget& budget) {
  const Author details = add_part({});
  const Text& given_role = message.find("role")->text();
  const Text role =
      known_role(given_role, template_, budget).value_or(Text(given_role.view(), details));
  const bool instructs = role.view() == "system" || role.view() == "developer";
  const bool answers = role.view() == "assistant";
  const bool has_content = message.find("content") != nullptr;
  // Turns of other roles may hold tool calls or their results in place of content.
  const bool needs_content = instructs || role.view() == "user" || message.entries().size() == 1;
  if (!has_content && needs_content && !answers) fail("content is missing");

  Turn turn{.content = add_part({.is_trusted = instructs || answers, .is_needed = true})};
  const Author reasoning = add_part({.is_trusted = answers});
  const Author other_keys = add_part({.is_needed = !has_content});
  turn.members.set("role", role);
  turn.members.set("content", Value::no_content());
  for (const auto& [key, value] : message.entries()) {
    const std::string_view name = key.text().view();
    // As in transformers, since templates test for keys such as tool_calls with `in`.
    if (value.is(none) || name == "role") continue;
    // Clients send an empty list for no calls, but templates take the key to mean that there is
    // one.
    if (name == "tool_calls" && value.is(list) && value.items().empty()) continue;
    if ((name == "tool_calls" && value.is(list)) || name == "function_call") {
      add_calls(key, value, turn, budget);
      continue;
    }
    const Author author = name == "content"                              ? turn.content
                          : std::ranges::count(kReasoningKeys, name) > 0 ? reasoning
                          : name == "name" || name == "tool_call_id"     ? details
                                                                         : other_keys;
    turn.members.set(key, written_by(author, value, budget));
  }
  alias_reasoning(turn.members);
  if (answers && settings_.reasoning_in_content != nullptr) {
    put_reasoning_in_content(*settings_.reasoning_in_content, turn.members);
  }
  // Many templates write only a turn's calls, so its other text need not reach the prompt.
  if (!turn.calls_as_text.entries().empty() || parts_[index_of(reasoning)].has_text) {
    parts_[index_of(other_keys)].is_needed = false;
  }
  parts_[index_of(turn.content)].is_needed = turn.calls_as_text.entries().empty();
  return turn;
}

void Messages::add_calls(const Value& key, const Value& calls, Turn& turn, Budget& budget) {
  if (!calls.is(list)) {
    const auto [parsed, as_text] = make_call(calls, std::string(key.text().view()), budget);
    turn.members.set(key, parsed);
    turn.calls_as_text.set(key, as_text);
    return;
  }
  Items all_parsed;
  Items all_as_text;
  for (const Value& call : calls.items()) {
    const auto [parsed, as_text] =
        make_call(call, fmt::format("{}[{}]", key.text().view(), all_parsed.size()), budget);
    all_parsed.push_back(parsed);
    all_as_text.push_back(as_text);
  }
  if (!all_as_text.empty()) turn.calls_as_text.set(key, std::move(all_as_text));
  turn.members.set(key, std::move(all_parsed));
}

std::pair<Value, Value> Messages::make_call(const Value& call, const std::string& place,
                                            Budget& budget) {
  const Author frame = add_part({.call = place, .is_needed = true});
  const Value whole = written_by(frame, call, budget);
  // The name and arguments are either in the call's "function" or in the call itself.
  const Value* nested = whole.is(dict) ? whole.dict().find("function") : nullptr;
  const Value& function = nested != nullptr ? *nested : whole;
  const Value* given = function.is(dict) ? function.dict().find("arguments") : nullptr;
  if (given == nullptr) return {whole, whole};

  const Author author = add_part({.call = place, .is_needed = true});
  const Value parsed = written_by(author, parsed_arguments(*given, budget), budget);
  // A template may know a built-in tool by its name, and write only the arguments.
  parts_[index_of(frame)].is_needed = !parts_[index_of(author)].has_text;
  const Text text = given->is(string) ? given->text() : to_json(*given, {}, budget);
  const auto call_with = [&](Value arguments) -> Value {
    Dict changed = with(function.dict(), "arguments", std::move(arguments));
    return nested != nullptr ? with(whole.dict(), "function", std::move(changed)) : changed;
  };
  return {call_with(parsed), call_with(Text(text.view(), author))};
}

Author Messages::add_part(Part part) {
  part.message = turns_.size();
  parts_.push_back(std::move(part));
  return author_of(parts_.size() - 1);
}

Value Messages::written_by(Author author, const Value& value, Budget& budget) {
  budget.spend(Budget::kOperation);
  if (value.is(string)) {
    budget.spend(value.text().size());
    if (!is_blank(value.text())) parts_[index_of(author)].has_text = true;
    const Text& given = value.text();
    Text text;
    for (const Passage& passage : given.callers_ranges()) {
      if (passage.author != Author::quoted) continue;
      text.append(given.view().substr(text.size(), passage.begin - text.size()), author);
      text.append(given, passage.begin, passage.end);
    }
    text.append(given.view().substr(text.size()), author);
    return text;
  }
  if (value.is(list)) {
    Items items;
    for (const Value& item : value.items()) items.push_back(written_by(author, item, budget));
    return items;
  }
  if (!value.is(dict)) return value;
  Dict members;
  for (const auto& [key, member] : value.dict().entries()) {
    members.set(written_by(author, key, budget), written_by(author, member, budget));
  }
  return members;
}

std::vector<Messages::Form> Messages::forms() const {
  bool has_none = false;
  bool has_calls = false;
  bool has_empty_call = false;
  for (const Turn& turn : turns_) {
    const Value& content = *turn.members.find("content");
    const bool calls = !turn.calls_as_text.entries().empty();
    has_none = has_none || content.is(none);
    has_calls = has_calls || calls;
    has_empty_call = has_empty_call || (calls && content.is(string) && !content.is_true());
  }
  std::vector<Form> forms;
  for (const bool as_text : {false, true}) {
    if (as_text && !has_calls) break;
    forms.push_back({Form::Blank::as_sent, as_text});
    if (has_empty_call) forms.push_back({Form::Blank::none, as_text});
    if (has_none) forms.push_back({Form::Blank::absent, as_text});
    if (has_none) forms.push_back({Form::Blank::empty, as_text});
  }
  return forms;
}

Text Messages::render(Form form, const std::vector<Author>& replaced, Dict variables,
                      Budget& budget) const {
  Items messages;
  for (const Turn& turn : turns_) {
    budget.spend(turn.members.entries().size() * Budget::kOperation);
    Dict members = turn.members;
    for (const auto& [key, calls] : turn.calls_as_text.entries()) {
      if (form.arguments_as_text) members.set(key, calls);
    }
    const Value& content = *turn.members.find("content");
    const bool only_calls = !content.is_true() && !turn.calls_as_text.entries().empty();
    if (std::ranges::binary_search(replaced, turn.content)) {
      members.set("content", Text("Hi", turn.content));
    } else if (form.blank == Form::Blank::none && only_calls) {
      members.set("content", Value::no_content());
    } else if (form.blank == Form::Blank::absent && content.is(none)) {
      members = without(members, "content");
    } else if (form.blank == Form::Blank::empty && content.is(none)) {
      members.set("content", Text());
    }
    messages.emplace_back(std::move(members));
  }
  variables.set("messages", std::move(messages));
  return template_.render_from(budget, variables);
}

std::vector<Author> Messages::missing_from(const Text& text) const {
  std::vector<bool> is_there(parts_.size());
  for (const Passage& passage : text.callers_ranges()) {
    if (passage.author >= Author::first_part) is_there[index_of(passage.author)] = true;
  }
  std::vector<Author> missing;
  for (size_t i = 0; i < parts_.size(); ++i) {
    if (parts_[i].is_needed && parts_[i].has_text && !is_there[i]) missing.push_back(author_of(i));
  }
  return missing;
}

std::optional<Author> Messages::first_lost(const Text& text, Form form, const Dict& variables,
                                           Budget& budget) const {
  const std::vector<Author> missing = missing_from(text);
  if (missing.empty()) return std::nullopt;
  // A template may cut all of a text on purpose: old reasoning, or a switch such as "/no_think".
  // So render again with an ordinary word in its place. Only if that vanishes too is it lost.
  for (const Author author : missing_from(render(form, missing, variables, budget))) {
    if (std::ranges::binary_search(missing, author)) return author;
  }
  return std::nullopt;
}

Text Messages::render_as_sent(const Dict& variables, Budget& budget) const {
  return render({}, {}, variables, budget);
}

Text Messages::render_whole(const Dict& variables, Budget& budget) const {
  std::optional<Author> lost;
  std::optional<Error> failure;
  for (const Form form : forms()) {
    try {
      Text text = render(form, {}, variables, budget);
      const std::optional<Author> lost_here = first_lost(text, form, variables, budget);
      if (!lost_here) return text;
      lost = std::max(lost, lost_here);  // report the form that kept the most messages
    } catch (const Error& error) {
      // Later forms of empty content suit more templates, so their errors are nearer the cause.
      if (!form.arguments_as_text) failure = error;
    }
  }
  if (!lost && failure) throw Error(*failure);
  const Author author = lost.value_or(Author::caller);
  fail("it has no place for {}, which would not reach the prompt", name_of(author));
}

bool Messages::is_trusted(Author author) const {
  return author >= Author::first_part && parts_[index_of(author)].is_trusted;
}

bool Messages::is_last_reply(Author author) const {
  return is_trusted(author) && parts_[index_of(author)].message + 1 == turns_.size();
}

bool Messages::is_call(Author author) const {
  return author >= Author::first_part && !parts_[index_of(author)].call.empty();
}

std::string Messages::name_of(Author author) const {
  if (author == Author::quoted) return "a tool or a call of one";
  if (author < Author::first_part) return "tools or chat_template_kwargs";
  const Part& part = parts_[index_of(author)];
  if (!part.call.empty()) return fmt::format("{}.{}", place_of(part.message), part.call);
  const Text& role = turns_[part.message].members.find("role")->text();
  return fmt::format("{} (role {})", place_of(part.message), quote(role.view()));
}

std::string Messages::place_of(size_t message) const {
  return fmt::format("messages[{}]",
                     settings_.origins.empty() ? message : settings_.origins[message]);
}

}  // namespace cria::chat
