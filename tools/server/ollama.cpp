#include "tools/server/ollama.h"

#include <algorithm>
#include <ctime>

#include "cria/json.h"
#include "tools/server/defaults.h"
#include "tools/server/ollama_context.h"

namespace cria::server::ollama {
namespace {

std::string timestamp(std::chrono::system_clock::time_point time) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::tm parts{};
  char text[32] = "";
  std::strftime(text, sizeof text, "%FT%T", gmtime_r(&seconds, &parts));
  const auto fraction = time.time_since_epoch() % std::chrono::seconds(1);
  return fmt::format("{}.{:06}Z", text, fraction / std::chrono::microseconds(1));
}

struct ReplyWriter final : Writer {
  ReplyWriter(const Model& its_model, bool is_chat) : model(its_model), chat(is_chat) {}

  Json whole(const Outcome& outcome) override {
    if (outcome.results.empty()) return write({}, true).add("done_reason", "load");
    return finish(as_delta(outcome.results.front().choices.front(), 0), outcome);
  }

  std::vector<Json> part(size_t, const Delta& delta) override {
    if (delta.text.empty() && delta.logprobs.empty()) return {};
    return {write(delta, false)};
  }

  std::vector<Json> end(const Outcome& outcome) override { return {finish({}, outcome)}; }

  [[nodiscard]] Json write(const Delta& delta, bool done) const {
    Json out = Json::object(
        {{"model", model.name}, {"created_at", timestamp(std::chrono::system_clock::now())}});
    if (!id.is_null()) out.add("id", id);
    if (chat) {
      out.add("message", Json::object({{"role", "assistant"}, {"content", delta.text}}));
    } else {
      out.add("response", delta.text);
    }
    if (!delta.logprobs.empty())
      out.add("logprobs", list_logprobs(model.engine.tokenizer(), delta));
    return out.add("done", done);
  }

  [[nodiscard]] Json finish(const Delta& delta, const Outcome& outcome) const {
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

  const Model& model;
  bool chat;
  Json id;
  std::optional<std::vector<Token>> context;  ///< The prompt, if the reply is to carry it.
};

/// Gives `penalty_window` the meaning of `repeat_last_n`, unless the request sets it itself.
/// Returns whether the window is empty, which `penalty_window` cannot say.
bool translate_window(Fields& options, const Fields& body) {
  const std::optional<int64_t> given = options.take_integer("repeat_last_n");
  if (!given && (options.has("penalty_window") || body.has("penalty_window"))) return false;
  const int64_t window = given.value_or(kOllamaPenaltyWindow);
  if (window < -1) options.fail("repeat_last_n", "must be -1 (the whole context), 0 (off) or more");
  options.translate("repeat_last_n", "penalty_window",
                    window == -1 ? INT32_MAX : std::min<int64_t>(window, INT32_MAX));
  return window == 0;
}

/// What is left has cria's names, so cria's own keys pass here too.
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
  if (const int64_t limit = options.take_integer("num_predict").value_or(-1); limit >= 0) {
    options.translate("num_predict", "max_tokens", limit);
  }
  if (const std::optional<double> penalty = options.take_number("repeat_penalty")) {
    options.translate("repeat_penalty", "repetition_penalty", *penalty);
  }
  return options;
}

/// Reads the keys that both endpoints have, and hands the rest to cria's parser.
Task read_shared(Fields& fields, const Model& model, Json& id) {
  Task task{.stream = fields.take_bool("stream").value_or(true)};
  fields.ignore({"model", "keep_alive", "truncate", "shift"});
  // True would ask for the reasoning in a field of its own.
  if (fields.peek("think") == Json(false) && fields.has("messages")) {
    disable_thinking(fields, "think");
  }
  fields.refuse("think", {false});
  translate_logprobs(fields);
  if (const Json format = fields.take("format"); format.is_object()) {
    fields.translate("format", "json_schema", format);
  } else if (format == Json("json")) {
    ask_for_json(fields, "format");
  } else if (!format.is_null() && format != Json("")) {
    fields.fail("format", R"(must be "json" or a JSON schema)");
  }
  Fields options = take_options(fields);
  const bool penalises_nothing = translate_window(options, fields);
  fields.merge(std::move(options));
  fields.refuse("n", {1});
  fields.refuse("echo", {false});

  Request& request = task.request = parse_rest(fields, id);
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

std::vector<Token> take_context(Fields& fields) {
  const Json context = fields.take("context");
  if (context.is_null()) return {};
  try {
    const Prompt ids = json::parse_request(Json::object({{"prompt", context}}).text()).prompt;
    return std::get<std::vector<Token>>(ids);
  } catch (const std::exception&) {
    fields.fail("context", "must be an array of token ids");
  }
}

Json details(const ModelInfo& info) {
  const auto count = static_cast<double>(info.parameters);
  const std::string size =
      count < 1e9 ? fmt::format("{:.2f}M", count / 1e6) : fmt::format("{:.1f}B", count / 1e9);
  return Json::object({{"parent_model", ""},
                       {"format", "safetensors"},
                       {"family", info.architecture},
                       {"families", Json::array({info.architecture})},
                       {"parameter_size", size},
                       {"quantization_level", info.dtype == "bf16" ? "BF16" : "F16"}});
}

}  // namespace

Task read_generate(Fields fields, const Model& model) {
  for (const char* key : {"suffix", "template", "images", "width", "height", "steps"}) {
    fields.refuse(key);
  }
  if (fields.has("messages")) fields.fail("messages", "belongs to /api/chat");
  const std::string prompt = fields.take_string("prompt").value_or("");
  const std::string system = fields.take_string("system").value_or("");
  const bool raw = fields.take_bool("raw").value_or(false);
  std::vector<Token> context = take_context(fields);
  if (raw && (!system.empty() || !context.empty())) {
    fields.fail("raw", "cannot be used with system or context");
  }
  auto writer = std::make_unique<ReplyWriter>(model, /*is_chat=*/false);
  // This is how clients ask for the model to be loaded.
  if (prompt.empty()) return {.writer = std::move(writer)};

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
      task.request.messages.clear();
      task.request.chat_template_kwargs.clear();
    }
  }
  task.writer = std::move(writer);
  return task;
}

Task read_chat(Fields fields, const Model& model) {
  fields.refuse("tools");
  if (fields.has("prompt")) fields.fail("prompt", "belongs to /api/generate");
  auto writer = std::make_unique<ReplyWriter>(model, /*is_chat=*/true);
  if (!fields.has("messages") || fields.peek("messages") == Json::array()) {
    return {.writer = std::move(writer)};
  }
  edit_messages(fields, [&](Fields& message) {
    message.refuse("images");
    // Only a template could write them into the prompt.
    if (!model.engine.tokenizer().has_chat_template()) message.refuse("tool_calls");
    // Clients leave out what is empty. A turn that calls tools may have no content.
    const bool calls = message.has("tool_calls") && message.peek("tool_calls") != Json::array();
    if (!message.has("content") && !calls) message.set("content", "");
  });
  Task task = read_shared(fields, model, writer->id);
  if (const Tokenizer& tokenizer = model.engine.tokenizer(); !tokenizer.has_chat_template()) {
    task.prompts = {continue_context({}, task.request, tokenizer)};
  }
  task.writer = std::move(writer);
  return task;
}

Json list_models(const Model& model) {
  const ModelInfo& info = model.engine.info();
  const Json entry = Json::object({{"name", model.name},
                                   {"model", model.name},
                                   {"modified_at", timestamp(model.loaded_at)},
                                   {"size", info.weight_bytes},
                                   {"size_vram", info.device == "cpu" ? 0 : info.weight_bytes},
                                   {"digest", std::string(64, '0')},  // clients slice it
                                   {"details", details(info)},
                                   {"context_length", info.max_context}});
  return Json::object({{"models", Json::array({entry})}});
}

Json show_model(const Model& model) {
  const ModelInfo& info = model.engine.info();
  return Json::object(
      {{"modified_at", timestamp(model.loaded_at)},
       {"details", details(info)},
       {"model_info", Json::object({{"general.architecture", info.architecture},
                                    {"general.parameter_count", info.parameters},
                                    {info.architecture + ".context_length", info.max_context}})},
       {"capabilities", Json::array({"completion"})}});
}

Json describe_error(const HttpError& error) { return Json::object({{"error", error.what()}}); }

}  // namespace cria::server::ollama
