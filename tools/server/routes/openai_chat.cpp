#include "tools/server/routes/openai.h"

namespace cria::server::openai {
namespace {

class ChatWriter final : public Writer {
 public:
  ChatWriter(Envelope envelope, const Model& model, const Request& request)
      : envelope_(std::move(envelope)),
        tokenizer_(model.engine.tokenizer()),
        with_logprobs_(request.logprobs.has_value()) {}

  Json whole(const Outcome& outcome) override {
    Json choices = Json::array();
    int index = 0;
    for (const Choice& choice : outcome.results.front().choices) {
      const Delta all = as_delta(choice, index++);
      const Json message =
          Json::object({{"role", "assistant"}, {"content", all.text}, {"refusal", {}}});
      choices.push(choice_json(all.index, "message", message, logprobs(all), all));
    }
    return envelope_.with_usage("chat.completion", choices, outcome);
  }

  std::vector<Json> part(size_t, const Delta& delta) override {
    std::vector<Json> events;
    const auto add = [&](int index, const Json& change, const Json& scores, const Delta& ending) {
      events.push_back(
          envelope_.chunk(kChunk, choice_json(index, "delta", change, scores, ending)));
    };
    // Clients count on the choices starting in order, and on a last chunk with no text.
    for (; started_ <= delta.index; ++started_) {
      add(started_, Json::object({{"role", "assistant"}, {"content", ""}}), {}, {});
    }
    if (!delta.text.empty() || !delta.logprobs.empty()) {
      add(delta.index, Json::object({{"content", delta.text}}), logprobs(delta), {});
    }
    if (delta.finish_reason) add(delta.index, Json::object(), {}, delta);
    return events;
  }

  std::vector<Json> end(const Outcome& outcome) override {
    if (!envelope_.streams_usage) return {};
    return {envelope_.with_usage(kChunk, Json::array(), outcome)};
  }

 private:
  static constexpr const char* kChunk = "chat.completion.chunk";

  [[nodiscard]] Json logprobs(const Delta& delta) const {
    if (!with_logprobs_) return {};
    return Json::object({{"content", list_logprobs(tokenizer_, delta)}, {"refusal", {}}});
  }

  Envelope envelope_;
  const Tokenizer& tokenizer_;
  bool with_logprobs_;
  int started_ = 0;  // the choices that have had their first chunk
};

TaskOrReply read_chat(Fields fields, const Model& model) {
  for (const char* key : {"tools", "functions", "audio", "moderation", "web_search_options"}) {
    fields.refuse(key);
  }
  for (const char* key : {"tool_choice", "function_call"}) fields.refuse(key, {"none", "auto"});
  fields.refuse("modalities", {boost::json::array{"text"}});
  fields.refuse("verbosity", {"medium"});
  fields.refuse("echo", {false});
  fields.ignore({"parallel_tool_calls", "prediction"});
  if (fields.holds("reasoning_effort", "none")) disable_thinking(fields, "reasoning_effort");
  fields.refuse("reasoning_effort", {"none"});
  if (const std::optional<int64_t> limit = fields.take<int64_t>("max_completion_tokens")) {
    fields.set("max_tokens", *limit);
  }
  translate_logprobs(fields);
  edit_messages(fields, [](Fields& message) { message.refuse("audio"); });

  Task task;
  task.prompts = {Prompt()};
  Envelope envelope = read_shared(fields, model, "chatcmpl", task);
  task.writer = std::make_unique<ChatWriter>(std::move(envelope), model, task.request);
  return task;
}

const AddRoute kChat({.method = "POST", .path = "/v1/chat/completions", .read = read_chat});

}  // namespace
}  // namespace cria::server::openai
