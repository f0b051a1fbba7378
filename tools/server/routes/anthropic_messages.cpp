#include "tools/server/routes/anthropic.h"
#include "tools/server/thinking.h"
#include "tools/server/transcript.h"

namespace cria::server::anthropic {
namespace {

std::string_view text_of_block(const JsonView& block) {
  const auto type = block.require<std::string_view>("type");
  // It would load a deferred tool, and the model has been shown them all.
  if (type == "tool_reference") return block.require<std::string_view>("tool_name");
  if (type != "text") refuse_type(block, "cria reads only text, thinking and the use of tools");
  return block.require<std::string_view>("text");
}

/// `content` is a string or a list of text blocks.
std::vector<std::string_view> texts_of(const std::optional<JsonView>& content) {
  if (!content) return {};
  if (content->is(JsonView::Kind::string)) return {content->as<std::string_view>()};
  std::vector<std::string_view> texts;
  for (const JsonView& block : items_of(*content)) texts.push_back(text_of_block(block));
  return texts;
}

/// Claude Code starts its system prompt with a line for Anthropic's accounts. That changes with
/// each request, so nothing after it would ever come from the prefix cache.
std::string_view without_billing_line(std::string_view text) {
  if (!text.starts_with("x-anthropic-billing-header:")) return text;
  const size_t end = text.find('\n');
  return end == std::string_view::npos ? "" : text.substr(end + 1);
}

std::string_view reasoning_of(const JsonView& block) {
  const std::string_view signature = block.find<std::string_view>("signature").value_or("");
  const auto shown = block.require<std::string_view>("thinking");
  return shown.empty() && signature.starts_with(kSignature) ? signature.substr(kSignature.size())
                                                            : shown;
}

std::string result_of(const JsonView& block) {
  std::string text;
  for (const std::string_view part : texts_of(block.find("content"))) append_paragraph(text, part);
  // Templates have no place for the flag.
  return block.find<bool>("is_error").value_or(false) ? "Error: " + text : text;
}

void add_block(const JsonView& block, std::string_view role, Transcript& transcript) {
  const auto type = block.require<std::string_view>("type");
  const auto require_role = [&](std::string_view owner) {
    if (role != owner) block.reject(fmt::format("belongs in a message of the {}", owner));
  };
  if (type == "tool_result") {
    require_role("user");
    transcript.add_result(block.require<std::string>("tool_use_id"), result_of(block));
  } else if (type == "tool_use") {
    require_role("assistant");
    transcript.add_call({block.require<std::string>("id"), block.require<std::string>("name"),
                         block.at("input").text()});
  } else if (type == "thinking") {
    require_role("assistant");
    transcript.add_reasoning(reasoning_of(block));
  } else if (type != "redacted_thinking") {  // which only Anthropic can read
    transcript.add_text(role, text_of_block(block));
  }
}

Transcript take_transcript(Fields& fields, const Model& model) {
  Transcript transcript(model);
  for (const std::string_view text : texts_of(fields.take("system"))) {
    transcript.add_text("system", without_billing_line(text));
  }
  const std::optional<JsonView> messages = fields.take("messages");
  if (!messages) fields.fail("messages", "is missing");
  for (const JsonView& message : items_of(*messages)) {
    const auto role = message.require<std::string_view>("role");
    if (role != "user" && role != "assistant" && role != "system") {
      message.at("role").reject("must be user, assistant or system");
    }
    const JsonView content = message.at("content");
    if (content.is(JsonView::Kind::string)) {
      transcript.add_text(role, content.as<std::string_view>());
    } else {
      for (const JsonView& block : items_of(content)) add_block(block, role, transcript);
    }
  }
  return transcript;
}

/// A last message of the assistant's is the start of the reply.
void translate_prefill(Fields& fields, std::vector<Message>& messages) {
  if (messages.empty() || fields.has("continue_final_message")) return;
  const Message& last = messages.back();
  if (last.role != "assistant" || !last.tool_calls.empty()) return;
  if (last.content.value_or("").empty()) return messages.pop_back();
  fields.set("continue_final_message", true);
}

void translate_tools(Fields& fields) {
  const std::optional<JsonView> given = fields.take("tools");
  if (!given) return;
  Json tools = Json::array();
  for (const JsonView& tool : items_of(*given)) {
    if (tool.find<std::string_view>("type").value_or("custom") != "custom") {
      refuse_type(tool, "cria has no tools of its own");
    }
    std::string description = tool.find<std::string>("description").value_or("");
    if (const std::optional<JsonView> examples = tool.find("input_examples")) {
      append_paragraph(description, "Examples of its input: " + examples->text());
    }
    tools.push(Json::object({{"name", tool.require<std::string_view>("name")},
                             {"description", description},
                             {"parameters", tool.at("input_schema")}}));
  }
  fields.set("tools", std::move(tools));
}

void translate_tool_choice(Fields& fields) {
  if (!fields.has("tool_choice")) return;
  Fields choice = fields.take_object("tool_choice");
  const std::string type = choice.take<std::string>("type").value_or("");
  if (type == "tool") {
    const std::optional<std::string> name = choice.take<std::string>("name");
    if (!name) choice.fail("name", "is missing");
    fields.set("tool_choice", Json::object({{"name", *name}}));
  } else if (type == "auto" || type == "none" || type == "any") {
    fields.set("tool_choice", type == "any" ? "required" : type);
  } else {
    choice.fail("type", "must be auto, any, tool or none");
  }
  if (choice.take<bool>("disable_parallel_tool_use").value_or(false)) {
    fields.translate("tool_choice", "parallel_tool_calls", false);
  }
  choice.refuse_the_rest();
}

/// Returns whether the reply is to omit the reasoning.
bool translate_thinking_config(Fields& fields, const std::optional<JsonView>& effort) {
  const bool is_given = fields.has("thinking");
  Fields config = fields.take_object("thinking");
  const std::string type = config.take<std::string>("type").value_or(is_given ? "" : "disabled");
  if (type != "enabled" && type != "adaptive" && type != "disabled") {
    config.fail("type", "must be enabled, adaptive or disabled");
  }
  if (const std::optional<int> budget = config.take<int>("budget_tokens")) {
    fields.translate("thinking.budget_tokens", "max_reasoning_tokens", *budget);
  }
  const bool omits = config.take<std::string>("display") == "omitted";
  config.ignore({"block_binding"});
  config.refuse_the_rest();

  Thinking thinking = Thinking::of_effort(effort);
  thinking.is_on = type != "disabled";
  // A client that has not asked for thinking takes the first block for the text.
  const std::optional<JsonView> variables = fields.peek("chat_template_kwargs");
  const bool uses_own_keys =
      fields.has("max_reasoning_tokens") || (variables && variables->find("enable_thinking"));
  if (!is_given && uses_own_keys) thinking.is_on.reset();
  translate_thinking(fields, thinking);
  return omits;
}

void translate_output_format(Fields& fields, const std::optional<JsonView>& format) {
  if (!format) return;
  if (format->require<std::string_view>("type") != "json_schema") {
    format->at("type").reject("must be json_schema");
  }
  fields.translate(format->path(), "json_schema", format->at("schema"));
}

/// Claude Code sends the one edit that changes nothing: to clear no thinking.
void refuse_context_edits(Fields& fields) {
  Fields management = fields.take_object("context_management");
  const std::optional<JsonView> edits = management.take("edits");
  management.refuse_the_rest();
  if (!edits) return;
  for (const JsonView& edit : items_of(*edits)) {
    const std::optional<JsonView> keep = edit.find("keep");
    const bool keeps_all =
        keep && (keep->raw() == "all" || keep->raw() == boost::json::object{{"type", "all"}});
    if (!keeps_all) refuse_type(edit, "cria does not edit a conversation");
  }
}

Task read_messages_task(Fields& fields, const Model& model) {
  // With no `safeguard_results` in the reply, a client makes those checks itself.
  fields.ignore({"cache_control", "diagnostics", "fallbacks", "inference_geo", "safeguards",
                 "service_tier", "speed"});
  for (const char* key : {"compaction", "container", "mcp_servers"}) fields.refuse(key);
  refuse_context_edits(fields);
  const std::optional<JsonView> user = fields.take_object("metadata").take("user_id");
  fields.rename("stop_sequences", "stop");
  translate_tools(fields);
  translate_tool_choice(fields);

  Fields output = fields.take_object("output_config");
  translate_output_format(fields, output.take("format"));
  translate_output_format(fields, fields.take("output_format"));  // its earlier name
  const bool omits_thinking = translate_thinking_config(fields, output.take("effort"));
  output.refuse_the_rest();

  Transcript transcript = take_transcript(fields, model);
  translate_prefill(fields, transcript.messages);
  if (transcript.messages.empty()) fields.fail("messages", "is empty");
  Task task = read_chat_task(fields, model, std::move(transcript));
  // As OpenAI's `user`, it keeps callers' caches apart.
  if (user) task.request.cache_salt = Json::array({*user, task.request.cache_salt}).text();
  task.writer = make_writer(model, task.request, omits_thinking);
  return task;
}

TaskOrReply read_messages(Fields fields, const Model& model) {
  return read_messages_task(fields, model);
}

TaskOrReply count_tokens(Fields fields, const Model& model) {
  return input_tokens_json(read_messages_task(fields, model).request, model);
}

const AddRoute kMessages({.method = "POST", .path = "/v1/messages", .read = read_messages});
const AddRoute kCount({.method = "POST",
                       .path = "/v1/messages/count_tokens",
                       .read = count_tokens});

}  // namespace
}  // namespace cria::server::anthropic
