#include <ranges>

#include "engine/base/json_writer.h"
#include "tools/server/routes/ollama.h"
#include "tools/server/routes/ollama_context.h"

namespace cria::server::ollama {
namespace {

/// Ollama's Python client gives a parameter of two types as "integer, string", which is no schema.
void translate_union_types(Fields& fields) {
  const std::optional<JsonView> given = fields.peek("tools");
  if (!given || !given->is(JsonView::Kind::array)) return;
  boost::json::value tools = given->raw();
  for (boost::json::value& tool : tools.get_array()) {
    boost::system::error_code absent;
    boost::json::value* properties = tool.find_pointer("/function/parameters/properties", absent);
    if (properties == nullptr || !properties->is_object()) continue;
    for (boost::json::key_value_pair& property : properties->get_object()) {
      boost::json::value* type = property.value().find_pointer("/type", absent);
      if (type == nullptr || !type->is_string() ||
          type->get_string().find(',') == std::string::npos)
        continue;
      boost::json::array types;
      for (const auto name :
           std::views::split(std::string_view(type->get_string()), std::string_view(", "))) {
        types.emplace_back(std::string_view(name.begin(), name.end()));
      }
      *type = std::move(types);
    }
  }
  if (tools != given->raw()) fields.set("tools", Json::verbatim(write_json(tools)));
}

TaskOrReply read_chat(Fields fields, const Model& model) {
  if (fields.has("prompt")) fields.fail("prompt", "belongs to /api/generate");
  auto writer = std::make_unique<ReplyWriter>(model, /*is_chat=*/true);
  if (!fields.has("messages") || fields.holds("messages", boost::json::array())) {
    return writer->loaded();
  }
  bool ends_with_reply = false;
  edit_messages(fields, [&](Fields& message) {
    message.refuse("images");
    message.rename("tool_name", "name");
    // Only a template could write them into the prompt.
    if (!model.engine.tokenizer().has_chat_template()) message.refuse("tool_calls");
    // Clients leave out what is empty. A turn that calls tools may have no content.
    const bool calls =
        message.has("tool_calls") && !message.holds("tool_calls", boost::json::array());
    if (!message.has("content") && !calls) message.set("content", "");
    ends_with_reply = message.holds("role", "assistant") && !calls;
  });
  // Ollama carries on from a last message of the assistant's.
  if (ends_with_reply && !fields.has("continue_final_message"))
    fields.set("continue_final_message", true);
  translate_union_types(fields);
  Task task = read_shared(fields, model, writer->id);
  if (const Tokenizer& tokenizer = model.engine.tokenizer(); !tokenizer.has_chat_template()) {
    task.prompts = {continue_context({}, task.request, tokenizer)};
  }
  task.writer = std::move(writer);
  return task;
}

const AddRoute kChat({.method = "POST", .path = "/api/chat", .read = read_chat});

}  // namespace
}  // namespace cria::server::ollama
