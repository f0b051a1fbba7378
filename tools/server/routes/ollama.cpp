#include "tools/server/routes/ollama.h"

#include <algorithm>
#include <ctime>

#include "tools/server/defaults.h"
#include "tools/server/routes/ollama_context.h"

namespace cria::server::ollama {
namespace {

/// Turns `repeat_last_n`, or its default, into cria's `penalty_window`, unless the request has
/// that. Returns whether the window is empty, which `penalty_window` cannot say.
bool translate_window(Fields& options, const Fields& body) {
  const std::optional<int64_t> given = options.take<int64_t>("repeat_last_n");
  if (!given && (options.has("penalty_window") || body.has("penalty_window"))) return false;
  const int64_t window = given.value_or(kOllamaPenaltyWindow);
  if (window < -1) options.fail("repeat_last_n", "must be -1 (the whole context), 0 (off) or more");
  options.translate("repeat_last_n", "penalty_window",
                    window == -1 ? INT32_MAX : std::min<int64_t>(window, INT32_MAX));
  return window == 0;
}

/// The request's `options`, under cria's names. Keys that Ollama lacks pass through as cria's own.
Fields take_options(Fields& fields) {
  Fields options = fields.take_object("options");
  // About loading a model, and shifting its context.
  options.ignore({"numa", "num_ctx", "num_batch", "num_gpu", "main_gpu", "low_vram", "f16_kv",
                  "logits_all", "vocab_only", "use_mmap", "use_mlock", "embedding_only",
                  "num_thread", "num_keep"});
  options.refuse("mirostat", {0});
  options.ignore({"mirostat_tau", "mirostat_eta", "penalize_newline"});
  for (const char* key : {"tfs_z", "typical_p"}) options.refuse(key, {1});
  // Negative means no limit.
  if (const int64_t limit = options.take<int64_t>("num_predict").value_or(-1); limit >= 0) {
    options.translate("num_predict", "max_tokens", limit);
  }
  if (const std::optional<double> penalty = options.take<double>("repeat_penalty")) {
    options.translate("repeat_penalty", "repetition_penalty", *penalty);
  }
  return options;
}

void translate_format(Fields& fields) {
  const std::optional<JsonView> format = fields.take("format");
  if (!format || format->raw() == "") return;
  if (format->raw() == "json") return ask_for_json(fields, "format");
  if (!format->is(JsonView::Kind::object)) format->reject(R"(must be "json" or a JSON schema)");
  fields.translate("format", "json_schema", *format);
}

}  // namespace

Task read_shared(Fields& fields, const Model& model, std::optional<Json>& id) {
  Task task;
  task.stream = fields.take<bool>("stream").value_or(true);
  fields.ignore({"model", "keep_alive", "truncate", "shift"});
  // True would ask for the reasoning in a field of its own.
  if (fields.holds("think", false) && fields.has("messages")) {
    disable_thinking(fields, "think");
  }
  fields.refuse("think", {false});
  translate_logprobs(fields);
  translate_format(fields);
  Fields options = take_options(fields);
  const bool penalises_nothing = translate_window(options, fields);
  fields.merge(std::move(options));
  fields.refuse("n", {1});
  fields.refuse("echo", {false});

  id = fields.take_id();
  Request& request = task.request = parse_rest(fields);
  apply_ollama_defaults(request, model.engine.info());
  if (penalises_nothing) {
    request.sampling.repetition_penalty = 1;
    request.sampling.frequency_penalty = request.sampling.presence_penalty = 0;
  }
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
  if (delta.text.empty() && delta.logprobs.empty()) return {};
  return {write(delta, false)};
}

Json ReplyWriter::write(const Delta& delta, bool done) const {
  Json out = Json::object(
      {{"model", model.name}, {"created_at", timestamp(std::chrono::system_clock::now())}});
  if (id) out.add("id", *id);
  if (chat) {
    out.add("message", Json::object({{"role", "assistant"}, {"content", delta.text}}));
  } else {
    out.add("response", delta.text);
  }
  if (!delta.logprobs.empty()) {
    out.add("logprobs", list_logprobs(model.engine.tokenizer(), delta));
  }
  return out.add("done", done);
}

Json ReplyWriter::finish(const Delta& delta, const Outcome& outcome) const {
  const Result& result = outcome.results.front();
  const Choice& choice = result.choices.front();
  Json out = write(delta, true);
  out.add("done_reason", to_string(choice.finish_reason));
  if (context) {
    Json tokens = Json::array();
    for (const Token token : *context) tokens.push(token);
    for (const Token token : tokens_of_text(choice, model.engine)) tokens.push(token);
    out.add("context", tokens);
  }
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
