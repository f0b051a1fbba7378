#include "tools/server/transcript.h"

#include "tools/server/defaults.h"

namespace cria::server {

void append_paragraph(std::string& text, std::string_view paragraph) {
  if (!text.empty() && !paragraph.empty()) text += "\n\n";
  text += paragraph;
}

Message& Transcript::turn_of(std::string_view role) {
  if (messages.empty() || messages.back().role != role) messages.emplace_back().role = role;
  return messages.back();
}

void Transcript::add_text(std::string_view role, std::string_view text) {
  if (role == "system" && text.empty()) return;
  // Agents put reminders in both these places, and could not go on if the template refused one.
  const std::string_view last_role = messages.empty() ? "system" : messages.back().role.c_str();
  if (role == "system" && last_role != "system" && !capabilities_.takes_late_system) role = "user";
  if (role == "user" && last_role == "tool" && !capabilities_.takes_user_after_result)
    role = "tool";
  std::optional<std::string>& content = turn_of(role).content;
  append_paragraph(content ? *content : content.emplace(), text);
}

void Transcript::add_reasoning(std::string_view text) {
  if (!text.empty()) append_paragraph(turn_of("assistant").reasoning, text);
}

void Transcript::add_call(ToolCall call) {
  turn_of("assistant").tool_calls.push_back(std::move(call));
}

void Transcript::add_result(std::string call_id, std::string text) {
  Message& message = messages.emplace_back();
  message.role = "tool";
  message.content = std::move(text);
  message.tool_call_id = std::move(call_id);
}

Task read_chat_task(Fields& fields, const Model& model, Transcript transcript) {
  Task task;
  task.prompts = {Prompt()};
  task.stream = fields.take<bool>("stream").value_or(false);
  fields.ignore({"model"});
  refuse_all_but_one_reply(fields);
  fields.refuse("logprobs", {false});
  for (const char* key : {"prompt", "messages", "id"}) fields.refuse(key);
  fields.set("prompt", "");  // cria's parser asks for one
  task.request = parse_rest(fields);
  task.request.messages = std::move(transcript.messages);
  apply_openai_defaults(task.request, model.engine.info());
  return task;
}

}  // namespace cria::server
