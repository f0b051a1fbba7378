#include "tools/server/routes/openai.h"

#include <random>

#include "tools/server/defaults.h"

namespace cria::server::openai {
namespace {

void translate_response_format(Fields& fields) {
  if (!fields.has("response_format")) return;
  Fields format = fields.take_object("response_format");
  const std::optional<std::string> type = format.take<std::string>("type");
  if (type == "json_object") {
    ask_for_json(fields, "response_format");
  } else if (type == "json_schema") {
    Fields named = format.take_object("json_schema");
    if (!named.has("schema")) named.fail("schema", "is missing");
    fields.translate("response_format", "json_schema", *named.take("schema"));
    named.ignore({"name", "description", "strict"});
    named.refuse_the_rest();
  } else if (type != "text") {
    format.fail("type", "must be text, json_object or json_schema");
  }
  format.refuse_the_rest();
}

}  // namespace

Envelope read_shared(Fields& fields, const Model& model, const char* id_prefix, Task& task) {
  Envelope envelope{.model = model.name};
  fields.ignore({"model", "metadata", "store", "service_tier", "prompt_cache_options",
                 "prompt_cache_retention"});
  task.stream = fields.take<bool>("stream").value_or(false);
  Fields stream_options = fields.take_object("stream_options");
  envelope.streams_usage = stream_options.take<bool>("include_usage").value_or(false);
  stream_options.ignore({"include_obfuscation"});
  stream_options.refuse_the_rest();
  translate_response_format(fields);
  const std::optional<Json> id = fields.take_id();
  task.request = parse_rest(fields);
  apply_openai_defaults(task.request, model.engine.info());
  if (id) {
    envelope.id = *id;
  } else {
    std::random_device entropy;
    envelope.id = fmt::format("{}-{:08x}{:08x}{:08x}", id_prefix, entropy(), entropy(), entropy());
  }
  return envelope;
}

Json Envelope::around(const char* kind, const Json& choices) const {
  return Json::object({{"id", id},
                       {"object", kind},
                       {"created", unix_time(created)},
                       {"model", model},
                       {"choices", choices}});
}

Json Envelope::chunk(const char* kind, const Json& choice) const {
  Json event = around(kind, Json::array({choice}));
  if (streams_usage) event.add("usage", {});
  return event;
}

Json Envelope::with_usage(const char* kind, const Json& choices, const Outcome& outcome) const {
  int64_t prompt = 0;
  int64_t cached = 0;
  int64_t completion = 0;
  for (const Result& result : outcome.results) {
    prompt += result.prompt_tokens;
    cached += result.cached_tokens;
    for (const Choice& choice : result.choices) completion += std::ssize(choice.tokens);
  }
  Json reply = around(kind, choices);
  reply.add("usage",
            Json::object({{"prompt_tokens", prompt},
                          {"completion_tokens", completion},
                          {"total_tokens", prompt + completion},
                          {"prompt_tokens_details", Json::object({{"cached_tokens", cached}})}}));
  if (outcome.results.size() == 1) reply.add("seed", outcome.results.front().seed);
  return reply;
}

Json choice_json(size_t index, const char* key, const Json& output, const Json& logprobs,
                 const Delta& ending) {
  const Json reason = ending.finish_reason ? to_string(*ending.finish_reason) : Json();
  Json choice = Json::object(
      {{"index", index}, {key, output}, {"logprobs", logprobs}, {"finish_reason", reason}});
  if (ending.score) choice.add("score", logprob_json(*ending.score));
  return choice;
}

}  // namespace cria::server::openai
