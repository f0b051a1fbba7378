#include "tools/server/routes/openai.h"
#include "tools/server/thinking.h"

namespace cria::server::openai {
namespace {

class ChatWriter final : public EnvelopeWriter {
 public:
  /// `prompt_text` is set if the reply is to carry it.
  ChatWriter(ReplyOptions options, const Model& model, std::optional<std::string> prompt_text)
      : EnvelopeWriter(std::move(options), model), prompt_text_(std::move(prompt_text)) {}

  size_t begin(const std::vector<std::span<const Token>>& prompts) override {
    EnvelopeWriter::begin(prompts);
    return prompt_text_ ? prompt_text_->size() : 0;
  }

  Json whole(const Outcome& outcome) override {
    Json choices = Json::array();
    for (const Delta& all : shown_choices(outcome.results.front())) {
      const bool only_calls = all.text.empty() && !all.tool_calls.empty();
      Json message = Json::object(
          {{"role", "assistant"}, {"content", only_calls ? Json() : all.text}, {"refusal", {}}});
      add_reasoning(all, message);
      add_calls(all, nullptr, message);
      choices.push(choice_json(all.index, "message", message, logprobs(all), all));
    }
    Json reply = with_usage("chat.completion", choices, outcome);
    add_prompt(outcome.results.front(), reply);
    return reply;
  }

  std::vector<Json> part(size_t, const Delta& delta) override {
    std::vector<Json> events;
    const auto add = [&](int index, const Json& change, const Json& scores, const Delta& shown) {
      events.push_back(chunk(kChunk, choice_json(index, "delta", change, scores, shown)));
    };
    // Clients count on the choices starting in order, and on a last chunk with no text.
    for (auto index = static_cast<int>(calls_.size()); index <= delta.index; ++index) {
      add(index, Json::object({{"role", "assistant"}, {"content", ""}}), {}, {});
      if (index == 0) add_prompt({}, events.back());
      calls_.push_back(0);
    }
    count_tokens(delta);
    if (shows(delta)) {
      Json change = Json::object();
      // Some clients take any content for the end of the reasoning.
      if (!delta.text.empty() || delta.reasoning.empty()) change.add("content", delta.text);
      add_reasoning(delta, change);
      add_calls(delta, &calls_[delta.index], change);
      add(delta.index, change, logprobs(delta), {.tokens = delta.tokens});
    }
    if (delta.finish_reason) {
      add(delta.index, Json::object(), {},
          {.finish_reason = delta.finish_reason, .score = delta.score});
    }
    return events;
  }

  std::vector<Json> progress(const PromptProgress& so_far) override {
    return {progress_chunk(kChunk, so_far)};
  }

  std::vector<Json> end(const Outcome& outcome) override {
    if (!options_.ends_with_usage) return {};
    return {with_usage(kChunk, Json::array(), outcome)};
  }

 private:
  static constexpr const char* kChunk = "chat.completion.chunk";

  [[nodiscard]] Json logprobs(const Delta& delta) const {
    if (!options_.logprobs) return {};
    return Json::object({{"content", logprobs_.list(delta)}, {"refusal", {}}});
  }

  /// Some clients read vLLM's and Ollama's name for it, and some llama.cpp's and DeepSeek's.
  void add_reasoning(const Delta& delta, Json& message) const {
    if (delta.reasoning.empty() || !options_.has_reasoning) return;
    message.add("reasoning", delta.reasoning).add("reasoning_content", delta.reasoning);
  }

  /// A stream numbers its calls, and passes the `count` so far.
  void add_calls(const Delta& delta, int* count, Json& message) const {
    if (delta.tool_calls.empty()) return;
    const auto function = [](const ToolCall& call) {
      return Json::object({{"name", call.name}, {"arguments", call.arguments}});
    };
    if (options_.has_function_call) {
      message.add("function_call", function(delta.tool_calls.front()));
      return;
    }
    Json calls = Json::array();
    for (const ToolCall& call : delta.tool_calls) {
      Json entry = typed("function").add("id", call.id).add("function", function(call));
      if (count != nullptr) entry.add("index", (*count)++);
      calls.push(entry);
    }
    message.add("tool_calls", calls);
  }

  void add_prompt(const Result& result, Json& reply) const {
    describe_prompt(0, result, reply);
    if (prompt_text_) reply.add("prompt_text", *prompt_text_);
  }

  std::optional<std::string> prompt_text_;
  std::vector<int> calls_;  // so far, of each choice that has had its first chunk
};

/// `functions` and `function_call` came before `tools` and `tool_choice`, and give one call at
/// most. Returns whether the request uses them.
bool translate_functions(Fields& fields) {
  if (fields.holds("functions", boost::json::array())) fields.take("functions");
  if (!fields.has("functions")) {
    fields.refuse("function_call", {"none", "auto"});
    return false;
  }
  fields.rename("functions", "tools");
  fields.rename("function_call", "tool_choice");
  fields.set("parallel_tool_calls", false);
  return true;
}

void translate_function_message(Fields& message) {
  if (message.holds("role", "function")) message.set("role", "tool");
  if (const std::optional<JsonView> call = message.take("function_call")) {
    message.translate("function_call", "tool_calls",
                      Json::array({typed("function").add("function", *call)}));
  }
}

TaskOrReply read_chat(Fields fields, const Model& model) {
  for (const char* key : {"audio", "moderation", "web_search_options"}) fields.refuse(key);
  fields.refuse("modalities", {boost::json::array{"text"}});
  fields.refuse("verbosity", {"medium"});
  fields.ignore({"prediction"});
  const bool starts_turn = !fields.holds("add_generation_prompt", false);
  translate_template_keys(fields);
  const bool has_functions = translate_functions(fields);
  bool ends_with_reply = false;
  edit_messages(fields, [&](Fields& message) {
    message.refuse("audio");
    if (has_functions) translate_function_message(message);
    ends_with_reply = message.holds("role", "assistant");
  });
  // vLLM echoes the last message only if the reply has the same role.
  if (ends_with_reply || !starts_turn) fields.refuse("echo", {false});
  fields.ignore({"echo"});
  const bool returns_prompt = fields.take<bool>("return_prompt_text").value_or(false);

  Task task;
  task.prompts = {Prompt()};
  ReplyOptions options = read_shared(fields, model, "chatcmpl", task);
  options.has_function_call = has_functions;
  std::optional<std::string> prompt_text;
  if (returns_prompt) {
    prompt_text = model.engine.tokenizer().render_chat(task.request).text;
  }
  task.writer = std::make_unique<ChatWriter>(std::move(options), model, std::move(prompt_text));
  return task;
}

const AddRoute kChat({.method = "POST", .path = "/v1/chat/completions", .read = read_chat});

}  // namespace

void translate_template_keys(Fields& fields) {
  // Ollama also takes the effort as a member of `reasoning`.
  Fields reasoning = fields.take_object("reasoning");
  const std::optional<JsonView> inner = reasoning.take("effort");
  const std::optional<JsonView> outer = fields.take("reasoning_effort");
  reasoning.refuse_the_rest();
  if (inner && outer && inner->raw() != outer->raw()) {
    fields.fail("reasoning_effort", "and reasoning.effort cannot differ");
  }
  translate_thinking(fields, Thinking::of_effort(outer ? outer : inner),
                     {"add_generation_prompt", "documents"});
}

}  // namespace cria::server::openai
