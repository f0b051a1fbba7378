#include <algorithm>
#include <random>

#include "cria/json.h"
#include "tools/server/defaults.h"
#include "tools/server/openai.h"

namespace cria::server::openai {
namespace {

constexpr int64_t kMaxChoices = 1024;  // over all of a request's prompts

void translate_response_format(Fields& fields) {
  if (!fields.has("response_format")) return;
  Fields format = fields.take_object("response_format");
  const std::optional<std::string> type = format.take_string("type");
  if (type == "json_object") {
    ask_for_json(fields, "response_format");
  } else if (type == "json_schema") {
    Fields named = format.take_object("json_schema");
    if (!named.has("schema")) named.fail("schema", "is missing");
    fields.translate("response_format", "json_schema", named.take("schema"));
    named.ignore({"name", "description", "strict"});
    named.refuse_the_rest();
  } else if (type != "text") {
    format.fail("type", "must be text, json_object or json_schema");
  }
  format.refuse_the_rest();
}

/// Reads the keys that both endpoints have, and hands the rest to cria's parser.
Envelope read_shared(Fields& fields, const Model& model, const char* id_prefix, Task& task) {
  Envelope envelope{.model = model.name};
  fields.ignore({"model", "metadata", "store", "service_tier", "prompt_cache_options",
                 "prompt_cache_retention"});
  task.stream = fields.take_bool("stream").value_or(false);
  Fields stream_options = fields.take_object("stream_options");
  envelope.streams_usage = stream_options.take_bool("include_usage").value_or(false);
  stream_options.ignore({"include_obfuscation"});
  stream_options.refuse_the_rest();
  translate_response_format(fields);
  task.request = parse_rest(fields, envelope.id);
  apply_openai_defaults(task.request, model.engine.info());
  if (envelope.id.is_null()) {
    std::random_device entropy;
    envelope.id = fmt::format("{}-{:08x}{:08x}{:08x}", id_prefix, entropy(), entropy(), entropy());
  }
  return envelope;
}

}  // namespace

Task read_completion(Fields fields, const Model& model) {
  if (fields.has("messages")) fields.fail("messages", "belongs to /v1/chat/completions");
  if (!fields.has("prompt")) fields.fail("prompt", "is missing");
  fields.refuse("suffix");
  fields.refuse("best_of", {fields.has("n") ? fields.peek("n") : 1, 1});

  const Json given = fields.take("prompt");
  const bool several = given.text().starts_with("[\"") || given.text().starts_with("[[");
  const std::vector<Json> prompts = several ? given.items() : std::vector{given};
  fields.set("prompt", prompts.front());

  Task task;
  Envelope envelope = read_shared(fields, model, "cmpl", task);
  apply_completion_length(task.request, model.engine.info());
  const int64_t count = std::ssize(prompts);
  const int64_t most =
      std::min<int64_t>(model.max_queue, kMaxChoices / std::max(task.request.n, 1));
  if (count > 1 && count > most) {
    fields.fail("prompt",
                fmt::format("holds {} prompts; with this n, the most is {}", count, most));
  }
  task.prompts.push_back(std::move(task.request.prompt));
  for (const Json& prompt : std::span(prompts).subspan(1)) {
    task.prompts.push_back(json::parse_request(Json::object({{"prompt", prompt}}).text()).prompt);
  }
  task.writer = completion_writer(std::move(envelope), model, task);
  // To the engine, echo means scoring the prompt.
  task.request.echo = task.request.echo && task.request.logprobs;
  return task;
}

Task read_chat(Fields fields, const Model& model) {
  for (const char* key : {"tools", "functions", "audio", "moderation", "web_search_options"}) {
    fields.refuse(key);
  }
  for (const char* key : {"tool_choice", "function_call"}) fields.refuse(key, {"none", "auto"});
  fields.refuse("modalities", {Json::array({"text"})});
  fields.refuse("verbosity", {"medium"});
  fields.refuse("echo", {false});
  fields.ignore({"parallel_tool_calls", "prediction"});
  if (fields.peek("reasoning_effort") == Json("none")) disable_thinking(fields, "reasoning_effort");
  fields.refuse("reasoning_effort", {"none"});
  if (const std::optional<int64_t> limit = fields.take_integer("max_completion_tokens")) {
    fields.set("max_tokens", *limit);
  }
  translate_logprobs(fields);
  edit_messages(fields, [](Fields& message) { message.refuse("audio"); });

  Task task{.prompts = {Prompt()}};
  Envelope envelope = read_shared(fields, model, "chatcmpl", task);
  task.writer = chat_writer(std::move(envelope), model, task);
  return task;
}

}  // namespace cria::server::openai
