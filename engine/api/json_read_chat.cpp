#include "engine/api/json_read_chat.h"

#include <algorithm>
#include <utility>

#include "engine/base/json_writer.h"

namespace cria::json {
namespace {

/// The other members, as a JSON object. Empty if there are none.
std::string members_except(JsonView object, const std::vector<std::string_view>& keys) {
  std::string others;
  for (const auto& [key, value] : object.members()) {
    if (std::ranges::count(keys, key) > 0) continue;
    others += others.empty() ? '{' : ',';
    others += write_json_string(key) + ':' + value.text();
  }
  return others.empty() ? others : others + '}';
}

std::string_view read_content_part(JsonView part) {
  if (part.is(Kind::string)) return part.as<std::string_view>();
  const auto type = part.is(Kind::object) ? part.find<std::string_view>("type") : std::nullopt;
  if (type == "refusal") return part.require<std::string_view>("refusal");
  if (type != "text" && type != "input_text" && type != "output_text") {
    part.reject(R"(must be like {"type": "text", "text": "..."})");
  }
  return part.require<std::string_view>("text");
}

/// OpenAI's other form of content is a list of parts. They become lines, since most templates need
/// a string.
std::string read_content(JsonView content) {
  if (!content.is(Kind::array)) return content.as<std::string>();
  std::string lines;
  for (const JsonView& part : content.items()) lines.append(read_content_part(part)) += '\n';
  if (!lines.empty()) lines.pop_back();
  return lines;
}

/// As a choice gives it. Templates get calls of any other shape, OpenAI's included, as they are.
bool is_own_call(JsonView call) {
  return call.is(Kind::object) && call.size() == 3 && call.find("id") && call.find("name") &&
         call.find("arguments");
}

Message read_message(JsonView object) {
  Message message{.role = object.require<std::string>("role")};
  if (const auto content = object.find("content")) message.content = read_content(*content);
  // OpenAI's replies hold a refusal in place of their content, and clients send them back so.
  if (!message.content) message.content = object.find<std::string>("refusal");
  std::vector<std::string_view> fields{"role", "content"};
  for (const auto& [key, field] :
       {std::pair{"reasoning", &message.reasoning}, {"tool_call_id", &message.tool_call_id}}) {
    const auto text = object.find(key);
    if (!text || !text->is(Kind::string)) continue;
    *field = text->as<std::string>();
    fields.emplace_back(key);
  }
  const auto calls = object.find("tool_calls");
  if (calls && calls->is(Kind::array) && std::ranges::all_of(calls->items(), is_own_call)) {
    for (const JsonView call : calls->items()) {
      message.tool_calls.push_back({call.require<std::string>("id"),
                                    call.require<std::string>("name"),
                                    json_text_of(call.at("arguments"))});
    }
    fields.emplace_back("tool_calls");
  }
  message.extra = members_except(object, fields);
  return message;
}

/// What describes a function: its wrapper's "function", or the object itself.
JsonView function_in(JsonView object) {
  if (const auto type = object.find("type"); type && type->as<std::string_view>() != "function") {
    type->reject(R"(must be "function": cria runs no tool itself)");
  }
  return object.find("function").value_or(object);
}

Tool read_tool(JsonView object) {
  const JsonView function = function_in(object);
  const auto parameters = function.find("parameters");
  // Every call is held to its schema, so `strict` asks for nothing more.
  return {function.require<std::string>("name"),
          function.find<std::string>("description").value_or(""),
          parameters ? json_text_of(*parameters) : "",
          members_except(function, {"type", "name", "description", "parameters", "strict"})};
}

ToolChoice::Mode read_mode(JsonView mode) {
  const std::string_view word = mode.is(Kind::string) ? mode.as<std::string_view>() : "";
  if (word == "auto") return ToolChoice::Mode::automatic;
  if (word == "none") return ToolChoice::Mode::none;
  if (word != "required") mode.reject(R"(must be "auto", "none", "required" or name a function)");
  return ToolChoice::Mode::required;
}

}  // namespace

std::string json_text_of(JsonView value) {
  return value.is(Kind::string) ? value.as<std::string>() : value.text();
}

std::vector<Message> read_messages(JsonView list) {
  if (!list.is(Kind::array) || list.size() == 0) {
    list.reject("must be an array of one or more objects");
  }
  std::vector<Message> messages;
  for (const JsonView& message : list.items()) messages.push_back(read_message(message));
  return messages;
}

std::vector<Tool> read_tools(JsonView list) {
  std::vector<Tool> tools;
  for (const JsonView tool : list.items()) tools.push_back(read_tool(tool));
  return tools;
}

ToolChoice read_tool_choice(JsonView choice) {
  if (!choice.is(Kind::object)) return {read_mode(choice)};
  const auto name_of = [](JsonView tool) { return function_in(tool).require<std::string>("name"); };
  if (choice.find<std::string_view>("type") != "allowed_tools") {
    return {ToolChoice::Mode::required, {name_of(choice)}};
  }
  const JsonView allowed = choice.find("allowed_tools").value_or(choice);
  ToolChoice read{read_mode(allowed.at("mode"))};
  for (const JsonView tool : allowed.at("tools").items()) read.names.push_back(name_of(tool));
  if (read.names.empty()) allowed.at("tools").reject("must name a function");
  return read;
}

}  // namespace cria::json
