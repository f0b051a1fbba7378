#include "tools/server/routes/ollama.h"
#include "tools/server/routes/ollama_context.h"

namespace cria::server::ollama {
namespace {

std::vector<Token> take_context(Fields& fields) {
  const std::optional<JsonView> context = fields.take("context");
  if (!context) return {};
  if (!context->is(JsonView::Kind::array)) context->reject("must be an array of token ids");
  return context->as<std::vector<Token>>();
}

TaskOrReply read_generate(Fields fields, const Model& model) {
  for (const char* key : {"template", "tools", "images", "width", "height", "steps"}) {
    fields.refuse(key);
  }
  if (fields.has("messages")) fields.fail("messages", "belongs to /api/chat");
  const std::string prompt = fields.take<std::string>("prompt").value_or("");
  const std::string system = fields.take<std::string>("system").value_or("");
  // Filling in is no chat, whatever `raw` says.
  const bool fills_in = fields.has("suffix") && !fields.holds("suffix", "");
  const bool raw = fields.take<bool>("raw").value_or(false) || fills_in;
  std::vector<Token> context = take_context(fields);
  if (raw && (!system.empty() || !context.empty())) {
    fields.fail(fills_in ? "suffix" : "raw", "cannot be used with system or context");
  }
  // A context runs as ids, and the engine tells reasoning apart only in a chat.
  if (!context.empty() && model.capabilities.reasons && !fields.holds("think", false)) {
    fields.fail("context", "needs think to be false with this model; use /api/chat");
  }
  auto writer = std::make_unique<ReplyWriter>(model, /*is_chat=*/false);
  if (prompt.empty() && !fills_in) return writer->loaded();

  if (raw) {
    fields.set("prompt", prompt);
  } else {
    Json messages = Json::array();
    if (!system.empty()) messages.push(Json::object({{"role", "system"}, {"content", system}}));
    fields.set("messages", messages.push(Json::object({{"role", "user"}, {"content", prompt}})));
  }
  Task task = read_shared(fields, model, writer->id);
  if (!raw) {
    const bool runs_as_ids = !context.empty() || task.request.messages.empty();
    writer->context = continue_context(std::move(context), task.request, model.engine.tokenizer());
    if (runs_as_ids) {
      task.prompts = {*writer->context};
      if (!task.request.messages.empty() && !task.request.drop_leading_space) {
        task.request.drop_leading_space = true;  // it is still a chat's reply
      }
      task.request.messages.clear();
      task.request.max_reasoning_tokens.reset();
      task.request.chat_template_kwargs.clear();
    }
  }
  task.writer = std::move(writer);
  return task;
}

const AddRoute kGenerate({.method = "POST", .path = "/api/generate", .read = read_generate});

}  // namespace
}  // namespace cria::server::ollama
