#include "tools/server/routes/ollama.h"
#include "tools/server/routes/ollama_context.h"

namespace cria::server::ollama {
namespace {

TaskOrReply read_chat(Fields fields, const Model& model) {
  fields.refuse("tools");
  if (fields.has("prompt")) fields.fail("prompt", "belongs to /api/generate");
  auto writer = std::make_unique<ReplyWriter>(model, /*is_chat=*/true);
  if (!fields.has("messages") || fields.holds("messages", boost::json::array())) {
    return writer->loaded();
  }
  edit_messages(fields, [&](Fields& message) {
    message.refuse("images");
    // Only a template could write them into the prompt.
    if (!model.engine.tokenizer().has_chat_template()) message.refuse("tool_calls");
    // Clients leave out what is empty. A turn that calls tools may have no content.
    const bool calls =
        message.has("tool_calls") && !message.holds("tool_calls", boost::json::array());
    if (!message.has("content") && !calls) message.set("content", "");
  });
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
