#include "tools/server/block_writer.h"
#include "tools/server/routes/anthropic.h"

namespace cria::server::anthropic {
namespace {

class MessageWriter final : public BlockWriter {
 public:
  MessageWriter(const Model& model, const Request& request, bool omits_thinking)
      : model_(model), max_tokens_(request.max_tokens), omits_thinking_(omits_thinking) {}

  size_t begin(const std::vector<std::span<const Token>>& prompts) override {
    prompt_tokens_ = static_cast<int>(prompts.front().size());
    return 0;
  }

  std::vector<Json> start() override {
    // What the cache holds is not known yet. The last event's counts replace these.
    Json empty = message();
    empty.add("stop_reason", {}).add("stop_sequence", {}).add("usage", usage(0, {}));
    return {typed("message_start").add("message", empty)};
  }

 private:
  [[nodiscard]] Json describe(const Block& block, bool /*is_cut*/) const override {
    if (block.kind == Block::Kind::text) return typed("text").add("text", block.text);
    if (block.kind == Block::Kind::call) return tool_use(block, arguments_json(block.text));
    return thinking(omits_thinking_ ? "" : block.text, signature(block));
  }

  [[nodiscard]] Json reply(const Result& result) const override {
    const Choice& choice = result.choices.front();
    return with_ending(message(), choice).add("usage", usage(result.cached_tokens, choice));
  }

  void open(const Block& block, std::vector<Json>& events) override {
    const Json empty = block.kind == Block::Kind::text   ? describe(block, false)
                       : block.kind == Block::Kind::call ? tool_use(block, Json::object())
                                                         : thinking("", "");
    events.push_back(about_block("content_block_start").add("content_block", empty));
  }

  void extend(const Block& block, const std::string& text, std::vector<Json>& events) override {
    if (block.kind == Block::Kind::text) {
      events.push_back(change("text_delta", "text", text));
    } else if (block.kind == Block::Kind::call) {
      events.push_back(change("input_json_delta", "partial_json", text));
    } else if (!omits_thinking_) {
      events.push_back(change("thinking_delta", "thinking", text));
    }
  }

  void close(const Block& block, const Json& /*described*/, std::vector<Json>& events) override {
    if (block.kind == Block::Kind::reasoning) {
      events.push_back(change("signature_delta", "signature", signature(block)));
    }
    events.push_back(about_block("content_block_stop"));
  }

  void finish(const Result& result, std::vector<Json>& events) override {
    const Choice& choice = result.choices.front();
    events.push_back(typed("message_delta")
                         .add("delta", with_ending(Json::object(), choice))
                         .add("usage", usage(result.cached_tokens, choice)));
    events.push_back(typed("message_stop"));
  }

  static Json tool_use(const Block& block, const Json& input) {
    return typed("tool_use").add("id", block.call_id).add("name", block.name).add("input", input);
  }

  static Json thinking(const std::string& text, const std::string& signature) {
    return typed("thinking").add("thinking", text).add("signature", signature);
  }

  [[nodiscard]] std::string signature(const Block& block) const {
    return std::string(kSignature) + (omits_thinking_ ? block.text : "");
  }

  [[nodiscard]] Json about_block(const char* type) const {
    return typed(type).add("index", index());
  }

  [[nodiscard]] Json change(const char* type, const char* key, const std::string& text) const {
    return about_block("content_block_delta").add("delta", typed(type).add(key, text));
  }

  [[nodiscard]] Json message() const {
    Json message = Json::object(
        {{"id", id_}, {"type", "message"}, {"role", "assistant"}, {"model", model_.name}});
    message.add("content", finished_blocks());
    return message;
  }

  [[nodiscard]] const char* stop_reason(const Choice& choice) const {
    if (choice.finish_reason == FinishReason::tool_calls) return "tool_use";
    if (choice.finish_reason == FinishReason::stop) {
      return choice.stop_string ? "stop_sequence" : "end_turn";
    }
    const bool fills_context =
        prompt_tokens_ + std::ssize(choice.tokens) >= model_.engine.info().max_context;
    return fills_context && max_tokens_ != std::ssize(choice.tokens)
               ? "model_context_window_exceeded"
               : "max_tokens";
  }

  [[nodiscard]] Json with_ending(Json object, const Choice& choice) const {
    object.add("stop_reason", stop_reason(choice));
    object.add("stop_sequence", choice.stop_string ? Json(*choice.stop_string) : Json());
    return object;
  }

  /// Unlike OpenAI's, these counts of the input do not overlap.
  [[nodiscard]] Json usage(int cached_tokens, const Choice& choice) const {
    return Json::object(
        {{"input_tokens", prompt_tokens_ - cached_tokens},
         {"cache_creation_input_tokens", 0},
         {"cache_read_input_tokens", cached_tokens},
         {"output_tokens", choice.tokens.size()},
         {"output_tokens_details", Json::object({{"thinking_tokens", choice.reasoning_tokens}})}});
  }

  const Model& model_;
  std::optional<int> max_tokens_;
  bool omits_thinking_;
  std::string id_ = "msg_" + random_id();
  int prompt_tokens_ = 0;
};

}  // namespace

std::unique_ptr<Writer> make_writer(const Model& model, const Request& request,
                                    bool omits_thinking) {
  return std::make_unique<MessageWriter>(model, request, omits_thinking);
}

}  // namespace cria::server::anthropic
