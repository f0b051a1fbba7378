#include "tools/server/routes/openai.h"

#include <algorithm>

#include "tools/server/defaults.h"

namespace cria::server::openai {
namespace {

void translate_response_format(Fields& fields) {
  Fields format = fields.take_object("response_format");
  const std::string type = format.take<std::string>("type").value_or("text");
  if (type == "json_object" || type == "json_schema") {
    Fields named = format.take_object("json_schema");
    // llama.cpp takes a schema beside either type.
    const std::optional<JsonView> schema = (format.has("schema") ? format : named).take("schema");
    if (schema) {
      fields.translate("response_format", "json_schema", *schema);
    } else if (type == "json_object") {
      ask_for_json(fields, "response_format");
    } else {
      named.fail("schema", "is missing");
    }
    named.ignore({"name", "description", "strict"});
    named.refuse_the_rest();
  } else if (type != "text") {
    format.fail("type", "must be text, json_object or json_schema");
  }
  format.refuse_the_rest();
}

/// Returns whether the client asked for no limit. Of several, the last here counts, as in
/// llama.cpp.
bool translate_length(Fields& fields) {
  std::optional<int64_t> limit;
  for (const char* key : {"max_tokens", "max_completion_tokens", "n_predict"}) {
    const std::optional<int64_t> given = fields.take<int64_t>(key);
    if (!given) continue;
    // llama.cpp's -2 runs until the context is full, as every output with no limit does here.
    limit = given == -2 && key == std::string_view("n_predict") ? -1 : *given;
    if (limit < -1) fields.fail(key, "must be 0 or more, or -1 for no limit");
  }
  if (limit && limit != -1) fields.set("max_tokens", *limit);
  return limit == -1;
}

Json take_reply_id(Fields& fields, const char* prefix) {
  const std::optional<std::string> request_id = fields.take<std::string>("request_id");
  if (request_id && request_id->size() > kMaxIdBytes) {
    fields.fail("request_id", fmt::format("is longer than {} bytes", kMaxIdBytes));
  }
  if (std::optional<Json> id = fields.take_id()) return *std::move(id);
  return fmt::format("{}-{}", prefix, request_id ? *request_id : random_id());
}

ReplyOptions take_reply_options(Fields& fields, const char* id_prefix) {
  Fields stream_options = fields.take_object("stream_options");
  ReplyOptions reply;
  reply.id = take_reply_id(fields, id_prefix);
  reply.ends_with_usage = stream_options.take<bool>("include_usage").value_or(false);
  reply.always_has_usage = stream_options.take<bool>("continuous_usage_stats").value_or(false);
  stream_options.ignore({"include_obfuscation"});
  stream_options.refuse_the_rest();
  reply.has_reasoning = fields.take<bool>("include_reasoning").value_or(true);
  reply.echoes = fields.take<bool>("echo").value_or(false);
  reply.prompt_logprobs = take_alternatives(fields, "prompt_logprobs");
  reply.has_token_ids = fields.take<bool>("return_token_ids").value_or(false);
  reply.spells_ids = fields.take<bool>("return_tokens_as_token_ids").value_or(false);
  return reply;
}

/// Asks the engine for what the reply is made from, which can be more than it shows.
void ask_for_more(const Fields& fields, const ReplyOptions& reply, int best_of, Task& task) {
  Request& request = task.request;
  const auto need_logprobs = [&](const char* key, int alternatives) {
    if (task.stream) fields.fail(key, "cannot be streamed");
    // One that is out of range stays, for the engine to refuse.
    if (request.logprobs.value_or(0) < 0) return;
    request.logprobs = std::max(request.logprobs.value_or(0), alternatives);
  };
  // To the engine, echo means scoring the prompt.
  request.echo = (reply.echoes && reply.logprobs) || reply.prompt_logprobs;
  if (reply.prompt_logprobs) need_logprobs("prompt_logprobs", *reply.prompt_logprobs);
  // Clients send 1 as a default, whatever n is.
  if (best_of == 1 || best_of == request.n || request.n < 1) return;
  if (best_of < request.n || best_of > kMaxChoices || request.num_beams > 1) {
    fields.fail("best_of", fmt::format("must be from n to {}, and n with num_beams", kMaxChoices));
  }
  need_logprobs("best_of", 0);
  request.n = best_of;
}

}  // namespace

ReplyOptions read_shared(Fields& fields, const Model& model, const char* id_prefix, Task& task) {
  // The last is Ollama's, whose clients also send it here.
  fields.ignore({"model", "metadata", "store", "service_tier", "prompt_cache_options",
                 "prompt_cache_retention", "keep_alive"});
  task.stream = fields.take<bool>("stream").value_or(false);
  ReplyOptions reply = take_reply_options(fields, id_prefix);
  const bool is_unlimited = translate_length(fields);
  translate_logprobs(fields);
  translate_response_format(fields);
  translate_llama_cpp_keys(fields, model);
  translate_vllm_keys(fields);
  fields.refuse("_debug_render_only", {false});
  const int best_of = fields.take<int>("best_of").value_or(1);

  Request& request = task.request = parse_rest(fields);
  apply_openai_defaults(request, model.engine.info());
  if (request.messages.empty() && !is_unlimited) {
    apply_completion_length(request, model.engine.info());
  }
  reply.choices =
      request.continuations.empty() ? request.n : static_cast<int>(request.continuations.size());
  reply.logprobs = request.logprobs;
  ask_for_more(fields, reply, best_of, task);
  return reply;
}

}  // namespace cria::server::openai
