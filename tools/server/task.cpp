#include "tools/server/task.h"

#include <algorithm>
#include <random>

#include "cria/json.h"
#include "tools/server/defaults.h"

namespace cria::server {
namespace {

bool is_negative(const std::optional<JsonView>& value) {
  return value && value->is_number() && value->as<double>() < 0;
}

/// An empty stop string asks for nothing, and the engine would refuse it.
void drop_empty_stops(Fields& fields) {
  const std::optional<JsonView> stop = fields.take("stop");
  if (!stop) return;
  Json kept = Json::array();
  for (const JsonView& text :
       stop->is(JsonView::Kind::array) ? items_of(*stop) : std::vector{*stop}) {
    if (!text.as<std::string_view>().empty()) kept.push(text);
  }
  fields.set("stop", std::move(kept));
}

}  // namespace

Request parse_rest(Fields& fields) {
  // Some clients write a null for every key that they know.
  fields.drop_nulls();
  if (fields.holds("logprobs", false)) fields.take("logprobs");
  if (fields.holds("grammar", "")) fields.take("grammar");
  if (fields.holds("max_tokens", -1)) fields.take("max_tokens");
  drop_empty_stops(fields);
  if (is_negative(fields.peek("top_k"))) fields.set("top_k", 0);
  // -1 asks for a fresh seed. Other negative ones, as hashes give, are as repeatable as any.
  if (is_negative(fields.peek("seed"))) {
    const int64_t seed = *fields.take<int64_t>("seed");
    if (seed != -1) fields.set("seed", static_cast<uint64_t>(seed));
  }
  Request request = json::parse_request(fields.json().text());
  // In both APIs, top_p 0 keeps the likeliest token alone.
  if (request.sampling.top_p == 0.0) {
    request.sampling.top_p = 1;
    request.sampling.top_k = 1;
  }
  return request;
}

void refuse_all_but_one_reply(Fields& fields) {
  fields.refuse("n", {1});
  fields.refuse("continuations");
  fields.refuse("echo", {false});
}

std::optional<int> take_alternatives(Fields& fields, std::string_view key) {
  constexpr int kMostAlternatives = 20;
  const std::optional<int> count = fields.take<int>(key);
  if (count && (*count < 0 || *count > kMostAlternatives)) {
    fields.fail(key, fmt::format("must be from 0 to {}", kMostAlternatives));
  }
  return count;
}

void translate_logprobs(Fields& fields) {
  const int alternatives = take_alternatives(fields, "top_logprobs").value_or(0);
  if (fields.holds("logprobs", true)) return fields.set("logprobs", alternatives);
  if (alternatives > 0) fields.fail("top_logprobs", "needs logprobs to be true");
}

void translate_repeat_keys(Fields& fields) {
  fields.rename("repeat_penalty", "repetition_penalty");
  const std::optional<int64_t> given = fields.take<int64_t>("repeat_last_n");
  if (!given && fields.has("penalty_window")) return;
  const int64_t window = given.value_or(kRepeatLastN);
  if (window < -1) fields.fail("repeat_last_n", "must be -1 (the whole context), 0 (off) or more");
  fields.translate("repeat_last_n", "penalty_window",
                   window == -1 ? INT32_MAX : std::min<int64_t>(window, INT32_MAX));
  if (window == 0) turn_penalties_off(fields);
}

void turn_penalties_off(Fields& fields) {
  fields.set("repetition_penalty", 1);
  fields.set("frequency_penalty", 0);
  fields.set("presence_penalty", 0);
}

void ask_for_json(Fields& fields, std::string_view source) {
  fields.translate(source, "json_schema", Json::object({{"type", "object"}}));
}

void edit_messages(Fields& fields, const std::function<void(Fields& message)>& edit) {
  if (!fields.has("messages")) fields.fail("messages", "is missing");
  Json edited = Json::array();
  int index = 0;
  for (const JsonView& item : items_of(*fields.take("messages"))) {
    Fields message(item, fmt::format("messages[{}]", index++));
    edit(message);
    edited.push(message.json());
  }
  fields.set("messages", std::move(edited));
}

Delta as_delta(const Choice& choice, int index) {
  Delta delta;
  delta.index = index;
  delta.text = choice.text;
  delta.tokens = choice.tokens;
  delta.logprobs = choice.logprobs;
  delta.top_logprobs = choice.top_logprobs;
  delta.finish_reason = choice.finish_reason;
  delta.score = choice.score;
  delta.reasoning = choice.reasoning;
  delta.tool_calls = choice.tool_calls;
  return delta;
}

Json ids_json(std::span<const Token> tokens) {
  Json ids = Json::array();
  for (const Token token : tokens) ids.push(token);
  return ids;
}

Json arguments_json(std::string_view arguments) {
  // The model may have put white space in them, and an event must be one line.
  const JsonDocument document(arguments, ErrorCode::internal, "a call's arguments",
                              JsonDocument::RepeatedKeys::keep_last);
  return document.root();
}

Json input_tokens_json(const Request& request, const Model& model) {
  return Json::object({{"input_tokens", model.engine.render_chat(request).tokens.size()}});
}

std::string random_id() {
  std::random_device entropy;
  return fmt::format("{:08x}{:08x}{:08x}", entropy(), entropy(), entropy());
}

}  // namespace cria::server
