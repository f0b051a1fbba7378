#include "tools/server/block_writer.h"
#include "tools/server/routes/openai.h"
#include "tools/server/routes/responses.h"

namespace cria::server::responses {
namespace {

class ResponseWriter final : public BlockWriter {
 public:
  ResponseWriter(const Model& model, Json settings, MemberFunctions members)
      : settings_(std::move(settings)), members_(std::move(members)) {
    settings_.add("id", "resp_" + id_).add("object", "response").add("model", model.name);
    settings_.add("created_at", openai::unix_time(std::chrono::system_clock::now()));
  }

  size_t begin(const std::vector<std::span<const Token>>& /*prompts*/) override {
    return 3 * settings_.text().size();  // here, and in a stream's first two events
  }

  std::vector<Json> start() override {
    const Json begun = response("in_progress", {}, {}, {});
    return {event("response.created").add("response", begun),
            event("response.in_progress").add("response", begun)};
  }

  /// Clients read the error from either event, and from either level of the first.
  std::vector<Json> fail(const Json& described) override {
    const JsonDocument document(described.text(), ErrorCode::internal);
    const JsonView error = document.root().at("error");
    Json failure = event("error").add("error", error);
    for (const auto& [key, value] : error.members()) {
      if (key != "type") failure.add(key, value);
    }
    return {failure, event("response.failed").add("response", response("failed", error, {}, {}))};
  }

 private:
  [[nodiscard]] Json describe(const Block& block, bool is_cut) const override {
    return item(block, is_cut ? "incomplete" : "completed");
  }

  [[nodiscard]] Json reply(const Result& result) const override {
    Json out = is_incomplete(result)
                   ? response("incomplete", {}, Json::object({{"reason", "max_output_tokens"}}),
                              usage(result))
                   : response("completed", {}, {}, usage(result));
    if (result.dropped_messages > 0) out.add("dropped_messages", result.dropped_messages);
    return out;
  }

  void open(const Block& block, std::vector<Json>& events) override {
    events.push_back(about_item("response.output_item.added", item(block, "in_progress")));
    if (block.kind == Block::Kind::call) return;
    events.push_back(about("response.content_part.added", block).add("part", content(block)));
  }

  void extend(const Block& block, const std::string& text, std::vector<Json>& events) override {
    events.push_back(about_text(block, "delta").add("delta", text));
  }

  void close(const Block& block, const Json& described, std::vector<Json>& events) override {
    if (block.kind == Block::Kind::call) {
      events.push_back(about_text(block, "done")
                           .add("name", function_of(block).name)
                           .add("arguments", block.text));
    } else {
      events.push_back(about_text(block, "done").add("text", block.text));
      events.push_back(about("response.content_part.done", block).add("part", content(block)));
    }
    events.push_back(about_item("response.output_item.done", described));
  }

  void finish(const Result& result, std::vector<Json>& events) override {
    events.push_back(event(is_incomplete(result) ? "response.incomplete" : "response.completed"));
    events.back().add("response", reply(result));
  }

  // The response and its items.

  static bool is_incomplete(const Result& result) {
    return result.choices.front().finish_reason == FinishReason::length;
  }

  static Json usage(const Result& result) {
    const Choice& choice = result.choices.front();
    return Json::object(
        {{"input_tokens", result.prompt_tokens},
         {"input_tokens_details",
          Json::object({{"cached_tokens", result.cached_tokens}, {"cache_write_tokens", 0}})},
         {"output_tokens", choice.tokens.size()},
         {"output_tokens_details", Json::object({{"reasoning_tokens", choice.reasoning_tokens}})},
         {"total_tokens", result.prompt_tokens + std::ssize(choice.tokens)}});
  }

  [[nodiscard]] Json response(const char* status, const Json& error, const Json& why_incomplete,
                              const Json& counts) const {
    Json all = settings_;
    all.add("status", status).add("error", error).add("incomplete_details", why_incomplete);
    all.add("output", finished_blocks()).add("usage", counts);
    return all;
  }

  static Json content(const Block& block) {
    if (block.kind == Block::Kind::reasoning)
      return typed("reasoning_text").add("text", block.text);
    return typed("output_text")
        .add("text", block.text)
        .add("annotations", Json::array())
        .add("logprobs", Json::array());
  }

  [[nodiscard]] MemberFunction function_of(const Block& call) const {
    const auto found = members_.find(call.name);
    return found != members_.end() ? found->second : MemberFunction{"", call.name};
  }

  [[nodiscard]] std::string item_id(const Block& block) const {
    const char* prefix = block.kind == Block::Kind::text   ? "msg"
                         : block.kind == Block::Kind::call ? "fc"
                                                           : "rs";
    return fmt::format("{}_{}{}", prefix, id_, index());
  }

  [[nodiscard]] Json item(const Block& block, const char* status) const {
    Json out = Json::object({{"id", item_id(block)}, {"status", status}});
    if (block.kind == Block::Kind::call) {
      const auto [space, name] = function_of(block);
      out.add("type", "function_call").add("call_id", block.call_id).add("name", name);
      if (!space.empty()) out.add("namespace", space);
      return out.add("arguments", block.text);
    }
    out.add("content", block.text.empty() ? Json::array() : Json::array({content(block)}));
    if (block.kind == Block::Kind::text) return out.add("type", "message").add("role", "assistant");
    return out.add("type", "reasoning").add("summary", Json::array());
  }

  // The starts of events.

  Json event(std::string_view type) { return typed(type).add("sequence_number", events_++); }

  Json about_item(const char* type, const Json& described) {
    return event(type).add("output_index", index()).add("item", described);
  }

  Json about(std::string_view type, const Block& block) {
    Json out = event(type).add("item_id", item_id(block)).add("output_index", index());
    if (block.kind != Block::Kind::call) out.add("content_index", 0);
    return out;
  }

  /// `stage` is "delta" or "done".
  Json about_text(const Block& block, const char* stage) {
    const char* subject = block.kind == Block::Kind::text   ? "output_text"
                          : block.kind == Block::Kind::call ? "function_call_arguments"
                                                            : "reasoning_text";
    Json out = about(fmt::format("response.{}.{}", subject, stage), block);
    if (block.kind == Block::Kind::text) out.add("logprobs", Json::array());
    return out;
  }

  std::string id_ = random_id();
  Json settings_;
  MemberFunctions members_;
  int64_t events_ = 0;
};

}  // namespace

std::unique_ptr<Writer> make_writer(const Model& model, Json settings, MemberFunctions members) {
  return std::make_unique<ResponseWriter>(model, std::move(settings), std::move(members));
}

}  // namespace cria::server::responses
