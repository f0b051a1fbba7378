#include "engine/request/chat.h"

#include <fmt/format.h>

#include <numeric>
#include <string>
#include <utility>

#include "engine/base/thread.h"
#include "engine/base/utf8.h"
#include "engine/request/request_checks.h"
#include "engine/request/tools.h"
#include "tokenizer/chat/jinja/read_json.h"
#include "tokenizer/chat/plain_tools.h"
#include "tokenizer/chat/tool_turns.h"

namespace cria {
namespace {

/// Runs `read`, which reads the field `parameter` of a request, and blames that for its failure.
template <class Read>
auto reading_field(const std::string& parameter, const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    refuse(parameter, fmt::format("{}: {}", parameter, error.what()));
  }
}

/// Reads a field of `Request` that holds a JSON object as text.
chat::Dict read_object(std::string_view json, const std::string& parameter, chat::Budget& budget) {
  if (json.empty()) return {};
  return reading_field(parameter, [&] { return chat::read_json(json, budget).dict(); });
}

/// Builds what a template is given for one struct of a request.
class Fields {
 public:
  /// `place` is such as "messages[2]".
  Fields(std::string place, chat::Budget& budget) : place_(std::move(place)), budget_(budget) {}

  void add(std::string_view key, const std::string& text) {
    const std::string parameter = fmt::format("{}.{}", place_, key);
    require_utf8(text, parameter, parameter);
    reading_field(parameter, [&] {
      budget_.spend(8 * chat::Budget::kOperation + text.size());
      members.set(key, chat::Text(text, chat::Author::caller));
    });
  }

  /// Adds the members of a JSON object, none of which may replace a field.
  void add_extra(const std::string& json) {
    const chat::Dict extra = read_object(json, place_ + ".extra", budget_);
    for (const auto& [key, value] : extra.entries()) {
      if (members.find(key) != nullptr || key.text().view() == "content") {
        refuse(place_ + ".extra", fmt::format("{}.extra cannot set {}", place_, key.text().view()));
      }
      members.set(key, value);
    }
  }

  chat::Dict members;

 private:
  std::string place_;
  chat::Budget& budget_;
};

/// As OpenAI wraps a tool or a call.
chat::Dict with_function(chat::Dict wrapper, chat::Dict function) {
  wrapper.set("type", chat::Text("function"));
  wrapper.set("function", std::move(function));
  return wrapper;
}

chat::Value call_value(const ToolCall& call, const std::string& place, chat::Budget& budget) {
  Fields wrapper(place, budget);
  wrapper.add("id", call.id);
  Fields function(place, budget);
  function.add("name", call.name);
  function.add("arguments", call.arguments);
  return with_function(std::move(wrapper.members), std::move(function.members));
}

chat::Value message_value(const Message& message, const std::string& place, chat::Budget& budget) {
  if (message.role.empty()) refuse(place + ".role", place + ".role is missing");
  Fields fields(place, budget);
  fields.add("role", message.role);
  if (message.content) fields.add("content", *message.content);
  if (!message.reasoning.empty()) fields.add("reasoning", message.reasoning);
  if (!message.tool_call_id.empty()) fields.add("tool_call_id", message.tool_call_id);
  chat::Items calls;
  for (const ToolCall& call : message.tool_calls) {
    calls.push_back(
        call_value(call, fmt::format("{}.tool_calls[{}]", place, calls.size()), budget));
  }
  if (!calls.empty()) fields.members.set("tool_calls", std::move(calls));
  fields.add_extra(message.extra);
  return std::move(fields.members);
}

chat::Value tool_value(const Tool& tool, const std::string& place, chat::Budget& budget) {
  Fields function(place, budget);
  function.add("name", tool.name);
  function.add("description", tool.description);
  function.members.set("parameters",
                       read_object(parameters_of(tool), place + ".parameters", budget));
  function.add_extra(tool.extra);
  return with_function({}, std::move(function.members));
}

Message with_ending_mark(Message message) {
  if (!message.content)
    refuse("continue_final_message", "continue_final_message needs a last message with content");
  message.content->append(chat::kEndingMark);
  return message;
}

chat::Items turns_of(const Request& request, std::span<const size_t> indices,
                     chat::Budget& budget) {
  if (request.messages.empty()) refuse("messages", "messages is empty");
  chat::Items turns;
  for (const size_t index : indices) {
    const Message& message = request.messages[index];
    const std::string place = fmt::format("messages[{}]", index);
    const bool is_continued =
        request.continue_final_message && &message == &request.messages.back();
    turns.push_back(is_continued ? message_value(with_ending_mark(message), place, budget)
                                 : message_value(message, place, budget));
  }
  if (request.continue_final_message && !chat::calls_in(turns.back().dict()).empty())
    refuse("continue_final_message", "continue_final_message needs a last message with no calls");
  return turns;
}

chat::Dict arguments_of(const Request& request, chat::Budget& budget) {
  chat::Dict arguments = read_object(request.chat_template_kwargs, "chat_template_kwargs", budget);
  chat::Items tools;
  for (const Tool& tool : shown_tools(request)) {
    tools.push_back(tool_value(tool, fmt::format("tools[{}]", tools.size()), budget));
  }
  if (tools.empty()) return arguments;
  if (arguments.find("tools") != nullptr) {
    refuse("chat_template_kwargs", "chat_template_kwargs cannot set tools if the request has them");
  }
  arguments.set("tools", std::move(tools));
  return arguments;
}

}  // namespace

chat::Prompt render_chat(const chat::ChatTemplate* chat_template,
                         const tokenizer::Tokenizer& tokenizer, const Request& request,
                         std::span<const size_t> kept) {
  check_tools(request);
  chat::Budget budget;
  std::vector<size_t> indices(kept.begin(), kept.end());
  if (kept.empty()) {
    indices.resize(request.messages.size());
    std::iota(indices.begin(), indices.end(), 0);
  }
  chat::Items turns = turns_of(request, indices, budget);
  chat::Dict arguments = arguments_of(request, budget);
  const auto ending =
      request.continue_final_message ? chat::Ending::at_mark : chat::Ending::new_turn;
  const chat::ChatTemplate absent;
  const chat::ChatTemplate& chosen = chat_template != nullptr ? *chat_template : absent;
  const chat::ToolSupport& support = chosen.tools();

  const chat::Value* given = arguments.find("tools");
  const chat::Value tools = given != nullptr ? *given : chat::Value::none();
  const auto as_text = [&] {
    chat::PlainChat plain = chat::write_tools_as_text(turns, tools, support, budget);
    for (size_t& origin : plain.origins) origin = indices[origin];
    if (!support.asks_for_plain_calls) arguments.set("tools", chat::Value::none());
    return chosen.render(plain.messages, arguments, tokenizer, budget, ending, plain.origins);
  };
  const auto render = [&] {
    chat::link_results(turns, support.writes_ids);
    // Calls are parsed only for the request's own tools, which takes knowing their syntax.
    const bool takes_tools =
        shown_tools(request).empty() ? support.lists_tools : support.is_native();
    if (tools.is_true() && !takes_tools) return as_text();
    const bool has_calls = chat::has_calls(turns);
    if (has_calls && support.writes_calls) chat::fit_loop(support, turns, indices);
    try {
      return chosen.render(turns, arguments, tokenizer, budget, ending, indices);
    } catch (const Error&) {
      // A template that wrote no call in the examples may still have a place for these.
      if (!has_calls || support.writes_calls) throw;
    }
    return as_text();
  };
  return reading_key("messages", [&] { return on_own_thread(render); });
}

}  // namespace cria
