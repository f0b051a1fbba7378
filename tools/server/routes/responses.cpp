#include "tools/server/routes/responses.h"

#include "tools/server/thinking.h"
#include "tools/server/transcript.h"

namespace cria::server::responses {
namespace {

/// `content` is a string or a list of parts.
std::string text_of(const std::optional<JsonView>& content) {
  if (!content) return "";
  if (content->is(JsonView::Kind::string)) return content->as<std::string>();
  std::string text;
  for (const JsonView& part : items_of(*content)) {
    const auto type = part.require<std::string_view>("type");
    // Such as input_text, output_text and reasoning_text.
    if (!type.ends_with("text") && type != "refusal") refuse_type(part, "cria reads only text");
    append_paragraph(text, part.require<std::string_view>(type == "refusal" ? type : "text"));
  }
  return text;
}

/// Models know no namespaces, so a function's becomes part of its name.
std::string flat_name(std::string_view space, std::string_view name) {
  return fmt::format("{}{}{}", space, space.empty() || space.ends_with("__") ? "" : "__", name);
}

void add_item(const JsonView& item, Transcript& transcript) {
  const std::string_view type = item.find<std::string_view>("type").value_or("message");
  if (type == "message") {
    const auto role = item.require<std::string_view>("role");
    if (role != "user" && role != "assistant" && role != "system" && role != "developer") {
      item.at("role").reject("must be user, assistant, system or developer");
    }
    transcript.add_text(role == "developer" ? "system" : role, text_of(item.at("content")));
  } else if (type == "function_call") {
    transcript.add_call({item.require<std::string>("call_id"),
                         flat_name(item.find<std::string_view>("namespace").value_or(""),
                                   item.require<std::string_view>("name")),
                         item.require<std::string>("arguments")});
  } else if (type == "function_call_output") {
    transcript.add_result(item.find<std::string>("call_id").value_or(""),
                          text_of(item.at("output")));
  } else if (type == "reasoning") {
    const std::string text = text_of(item.find("content"));
    transcript.add_reasoning(text.empty() ? text_of(item.find("summary")) : text);
  } else {
    refuse_type(item, "cria stores no items, and reads messages, reasoning and functions' calls");
  }
}

Transcript take_input(Fields& fields, const Model& model) {
  Transcript transcript(model);
  transcript.add_text("system", fields.take<std::string>("instructions").value_or(""));
  const std::optional<JsonView> input = fields.take("input");
  if (input && input->is(JsonView::Kind::string)) {
    transcript.add_text("user", input->as<std::string_view>());
  } else if (input) {
    for (const JsonView& item : items_of(*input)) add_item(item, transcript);
  }
  if (transcript.messages.empty()) fields.fail("input", "is missing or empty");
  return transcript;
}

Json function_json(const JsonView& function, const std::string& name, std::string description) {
  append_paragraph(description, function.find<std::string_view>("description").value_or(""));
  Json tool = Json::object({{"name", name}, {"description", description}});
  if (const std::optional<JsonView> schema = function.find("parameters")) {
    tool.add("parameters", *schema);
  }
  return tool;
}

MemberFunctions translate_tools(Fields& fields) {
  const std::optional<JsonView> given = fields.take("tools");
  if (!given) return {};
  // Then no other kind of tool could be used, so none is missed.
  const std::optional<JsonView> choice = fields.peek("tool_choice");
  const bool is_settled = choice && (choice->is(JsonView::Kind::object) || choice->raw() == "none");
  const auto is_function = [&](const JsonView& tool) {
    if (tool.require<std::string_view>("type") == "function") return true;
    if (!is_settled) refuse_type(tool, "cria calls only functions, and has no tools of its own");
    return false;
  };
  MemberFunctions members;
  Json tools = Json::array();
  for (const JsonView& tool : items_of(*given)) {
    if (tool.require<std::string_view>("type") != "namespace") {
      if (is_function(tool)) tools.push(function_json(tool, tool.require<std::string>("name"), ""));
      continue;
    }
    const auto space = tool.require<std::string>("name");
    // Each of its functions repeats the name.
    if (space.size() > kMaxIdBytes) tool.at("name").reject("is too long");
    // The model reads the namespace's description once, before its first function's.
    std::string description = tool.find<std::string>("description").value_or("");
    for (const JsonView& function : items_of(tool.at("tools"))) {
      if (!is_function(function)) continue;
      const auto name = function.require<std::string>("name");
      members[flat_name(space, name)] = {space, name};
      tools.push(function_json(function, flat_name(space, name), std::exchange(description, {})));
    }
  }
  fields.set("tools", std::move(tools));
  return members;
}

void translate_text(Fields& fields) {
  Fields text = fields.take_object("text");
  Fields format = text.take_object("format");
  const std::string type = format.take<std::string>("type").value_or("text");
  if (type == "json_schema") {
    if (!format.has("schema")) format.fail("schema", "is missing");
    fields.translate("text.format", "json_schema", *format.take("schema"));
    format.ignore({"name", "description", "strict"});
  } else if (type == "json_object") {
    ask_for_json(fields, "text.format");
  } else if (type != "text") {
    format.fail("type", "must be text, json_object or json_schema");
  }
  format.refuse_the_rest();
  text.refuse("verbosity", {"medium"});
  text.refuse_the_rest();
}

void translate_reasoning(Fields& fields) {
  Fields reasoning = fields.take_object("reasoning");
  translate_thinking(fields, Thinking::of_effort(reasoning.take("effort")));
  // The reply has the reasoning itself.
  reasoning.ignore({"summary", "generate_summary"});
  reasoning.refuse("context", {"auto"});
  reasoning.refuse("mode", {"standard"});
  reasoning.refuse_the_rest();
}

void refuse_unsupported(Fields& fields) {
  for (const char* key : {"previous_response_id", "conversation"}) {
    if (fields.has(key))
      fields.fail(key, "is not supported: cria stores nothing, so send it all as input");
  }
  for (const char* key : {"context_management", "moderation"}) fields.refuse(key);
  fields.refuse("background", {false});
  fields.refuse("top_logprobs", {0});
  // The rest that it can name are the results of built-in tools, and reasoning in cipher.
  if (const std::optional<JsonView> include = fields.take("include")) {
    for (const JsonView& item : items_of(*include)) {
      if (item.raw() == "message.output_text.logprobs") item.reject("is not supported");
    }
  }
}

Json settings_of(const Fields& fields) {
  Json settings = Json::object({{"store", false}, {"previous_response_id", {}}});
  const auto repeat = [&](const char* key, const Json& absent) {
    const std::optional<JsonView> given = fields.peek(key);
    settings.add(key, given ? *given : absent);
  };
  for (const char* key :
       {"instructions", "max_output_tokens", "reasoning", "temperature", "top_p"}) {
    repeat(key, {});
  }
  repeat("metadata", Json::object());
  repeat("parallel_tool_calls", true);
  repeat("text", Json::object({{"format", typed("text")}}));
  repeat("tool_choice", "auto");
  repeat("tools", Json::array());
  repeat("truncation", "disabled");
  return settings;
}

Task read_response_task(Fields& fields, const Model& model) {
  Json settings = settings_of(fields);
  // `max_tool_calls` counts only those of built-in tools. The last is Codex's.
  fields.ignore({"max_tool_calls", "metadata", "prompt_cache_options", "prompt_cache_retention",
                 "service_tier", "store", "stream_options", "client_metadata"});
  if (fields.holds("truncation", "auto")) {
    fields.take("truncation");
    fields.translate("truncation", "truncate_messages", true);
  }
  fields.refuse("truncation", {"disabled"});
  refuse_unsupported(fields);
  fields.rename("max_output_tokens", "max_tokens");
  translate_text(fields);
  translate_reasoning(fields);
  MemberFunctions members = translate_tools(fields);
  Task task = read_chat_task(fields, model, take_input(fields, model));
  task.writer = make_writer(model, std::move(settings), std::move(members));
  return task;
}

TaskOrReply read_response(Fields fields, const Model& model) {
  return read_response_task(fields, model);
}

TaskOrReply count_input(Fields fields, const Model& model) {
  return input_tokens_json(read_response_task(fields, model).request, model)
      .add("object", "response.input_tokens");
}

const AddRoute kResponses({.method = "POST", .path = "/v1/responses", .read = read_response});
const AddRoute kInputTokens({.method = "POST",
                             .path = "/v1/responses/input_tokens",
                             .read = count_input});

}  // namespace
}  // namespace cria::server::responses
