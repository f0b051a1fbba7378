#include "tools/server/routes/ollama.h"

#include <algorithm>
#include <ctime>

#include "cria/json.h"
#include "tools/server/defaults.h"
#include "tools/server/logprobs.h"
#include "tools/server/routes/ollama_context.h"
#include "tools/server/thinking.h"

namespace cria::server::ollama {
namespace {

/// The request's `options`, under cria's names.
Fields take_options(Fields& fields) {
  Fields options = fields.take_object("options");
  options.refuse("mirostat", {0});
  for (const char* key : {"tfs_z", "typical_p"}) options.refuse(key, {1});
  // Negative means no limit.
  if (const std::optional<JsonView> limit = options.peek("num_predict");
      limit && limit->as<int64_t>() >= 0) {
    options.rename("num_predict", "max_tokens");
  }
  if (const std::optional<JsonView> window = fields.take("penalty_window")) {
    if (!options.has("penalty_window")) options.set("penalty_window", *window);
  }
  translate_repeat_keys(options);
  options.ignore({"id"});  // only the body's is copied to the reply
  return options;
}

void translate_format(Fields& fields) {
  const std::optional<JsonView> format = fields.take("format");
  if (!format || format->raw() == "") return;
  if (format->raw() == "json") return ask_for_json(fields, "format");
  if (!format->is(JsonView::Kind::object)) format->reject(R"(must be "json" or a JSON schema)");
  fields.translate("format", "json_schema", *format);
}

/// `think` is a switch or an effort.
Thinking take_think(Fields& fields) {
  const std::optional<JsonView> think = fields.take("think");
  return think && think->is(JsonView::Kind::boolean) ? Thinking{think->as<bool>()}
                                                     : Thinking::of_effort(think);
}

}  // namespace

Task read_shared(Fields& fields, const Model& model, std::optional<Json>& id) {
  Task task;
  task.stream = fields.take<bool>("stream").value_or(true);
  translate_logprobs(fields);
  translate_format(fields);
  fields.merge(take_options(fields));
  const bool truncates = fields.take<bool>("truncate").value_or(true);
  if (!fields.has("truncate_messages")) fields.set("truncate_messages", truncates);
  if (fields.has("messages") && model.engine.tokenizer().has_chat_template()) {
    translate_thinking(fields, take_think(fields));
  } else {
    // Only a template can give them to the model.
    fields.refuse("think", {false});
    fields.refuse("tools");
  }
  fields.refuse("_debug_render_only", {false});
  refuse_all_but_one_reply(fields);
  // Ollama passes over the keys that it does not know. Those that it knows and cria does not are
  // about loading a model, or shifting a context that is full.
  static const std::vector<std::string> known_keys = json::request_keys();
  fields.ignore_all_but(known_keys);

  id = fields.take_id();
  Request& request = task.request = parse_rest(fields);
  apply_ollama_defaults(request, model.engine.info());
  if (!request.messages.empty() && !model.engine.tokenizer().has_chat_template()) {
    std::string prompt;
    for (const Message& message : std::exchange(request.messages, {})) {
      prompt += (prompt.empty() ? "" : "\n\n") + message.content.value_or("");
    }
    request.prompt = std::move(prompt);
    request.chat_template_kwargs.clear();
  }
  task.prompts = {request.prompt};
  return task;
}

std::string timestamp(std::chrono::system_clock::time_point time) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::tm parts{};
  char text[32] = "";
  std::strftime(text, sizeof text, "%FT%T", gmtime_r(&seconds, &parts));
  const auto fraction = time.time_since_epoch() % std::chrono::seconds(1);
  return fmt::format("{}.{:06}Z", text, fraction / std::chrono::microseconds(1));
}

Json ReplyWriter::whole(const Outcome& outcome) {
  return finish(as_delta(outcome.results.front().choices.front(), 0), outcome);
}

std::vector<Json> ReplyWriter::part(size_t, const Delta& delta) {
  if (delta.text.empty() && delta.reasoning.empty() && delta.tool_calls.empty() &&
      delta.logprobs.empty()) {
    return {};
  }
  std::vector<Json> events = {write(delta, false)};
  calls_ += delta.tool_calls.size();
  return events;
}

Json ReplyWriter::message(const Delta& delta) const {
  Json out = Json::object({{"role", "assistant"}, {"content", delta.text}});
  if (!delta.reasoning.empty()) out.add("thinking", delta.reasoning);
  if (delta.tool_calls.empty()) return out;
  Json calls = Json::array();
  for (size_t index = calls_; const ToolCall& call : delta.tool_calls) {
    const Json function = Json::object(
        {{"index", index++}, {"name", call.name}, {"arguments", arguments_json(call.arguments)}});
    calls.push(Json::object({{"id", call.id}, {"function", function}}));
  }
  return out.add("tool_calls", calls);
}

Json ReplyWriter::write(const Delta& delta, bool done) const {
  Json out = Json::object(
      {{"model", model.name}, {"created_at", timestamp(std::chrono::system_clock::now())}});
  if (id) out.add("id", *id);
  if (chat) {
    out.add("message", message(delta));
  } else {
    out.add("response", delta.text);
    if (!delta.reasoning.empty()) out.add("thinking", delta.reasoning);
  }
  if (!delta.logprobs.empty()) {
    out.add("logprobs", LogprobWriter{model.engine.tokenizer(), SIZE_MAX}.list(delta));
  }
  return out.add("done", done);
}

Json ReplyWriter::finish(const Delta& delta, const Outcome& outcome) const {
  const Result& result = outcome.results.front();
  const Choice& choice = result.choices.front();
  Json out = write(delta, true);
  out.add("done_reason", choice.finish_reason == FinishReason::length ? "length" : "stop");
  if (context) {
    Json tokens = ids_json(*context);
    for (const Token token : tokens_of_text(choice, model.engine)) tokens.push(token);
    out.add("context", tokens);
  }
  if (result.dropped_messages > 0) out.add("dropped_messages", result.dropped_messages);
  if (choice.score) out.add("score", logprob_json(*choice.score));
  return out.add("total_duration", outcome.to_end.count())
      .add("load_duration", 0)
      .add("prompt_eval_count", result.prompt_tokens)
      .add("prompt_eval_duration", outcome.to_first_token.count())
      .add("eval_count", choice.tokens.size())
      .add("eval_duration", (outcome.to_end - outcome.to_first_token).count())
      .add("seed", result.seed);
}

}  // namespace cria::server::ollama
