#include "tools/server/task.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "cria/json.h"

namespace cria::server {
namespace {

bool is_whole_characters(std::string_view bytes) {
  int missing = 0;
  for (const char byte : bytes) {
    const int ones = std::countl_one(static_cast<unsigned char>(byte));
    if ((ones == 1) != (missing > 0)) return false;
    missing = std::max(missing > 0 ? missing : ones, 1) - 1;
  }
  return missing == 0;
}

bool is_negative(const std::optional<JsonView>& value) {
  return value && value->is_number() && value->as<double>() < 0;
}

Json describe(const Tokenizer& tokenizer, Token token, float logprob) {
  Json bytes = Json::array();
  for (const char byte : tokenizer.token_bytes(token)) bytes.push(byte & 0xFF);
  return Json::object(
      {{"token", spell(tokenizer, token)}, {"logprob", logprob_json(logprob)}, {"bytes", bytes}});
}

}  // namespace

Request parse_rest(Fields& fields) {
  // Some clients write a null for every key that they know.
  fields.drop_nulls();
  if (fields.holds("logprobs", false)) fields.take("logprobs");
  if (fields.holds("stop", "") || fields.holds("stop", boost::json::array{""})) fields.take("stop");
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

void refuse_huge_reply(const Task& task, const Model& model) {
  constexpr int64_t kMostLogprobs = 1 << 23;
  const Request& request = task.request;
  if (!request.logprobs || (task.stream && !request.echo)) return;
  const int64_t context = model.engine.info().max_context;
  int64_t tokens = 0;
  for (const Prompt& prompt : task.prompts) {
    // A text has hardly more tokens than bytes.
    const int64_t echoed =
        request.echo ? std::visit([](const auto& given) { return std::ssize(given); }, prompt) : 0;
    tokens += std::min(context, echoed + request.max_tokens.value_or(context));
  }
  // In floating point, since n and logprobs are still unchecked and could overflow.
  const double logprobs = static_cast<double>(tokens) * request.n * (*request.logprobs + 1.0);
  if (logprobs <= kMostLogprobs) return;
  throw Error(ErrorCode::invalid_request,
              fmt::format("the reply could hold {:.0f} logprobs, and the most is {}; lower "
                          "max_tokens, n or logprobs",
                          logprobs, kMostLogprobs));
}

void translate_logprobs(Fields& fields) {
  constexpr int kMostAlternatives = 20;
  const int64_t alternatives = fields.take<int64_t>("top_logprobs").value_or(0);
  if (alternatives < 0 || alternatives > kMostAlternatives) {
    fields.fail("top_logprobs", fmt::format("must be from 0 to {}", kMostAlternatives));
  }
  if (fields.holds("logprobs", true)) return fields.set("logprobs", alternatives);
  if (alternatives > 0) fields.fail("top_logprobs", "needs logprobs to be true");
}

void ask_for_json(Fields& fields, std::string_view source) {
  fields.translate(source, "json_schema", Json::object({{"type", "object"}}));
}

void disable_thinking(Fields& fields, std::string_view source) {
  Fields variables = fields.take_object("chat_template_kwargs");
  if (variables.holds("enable_thinking", true)) {
    fields.fail(source, "contradicts chat_template_kwargs.enable_thinking");
  }
  variables.set("enable_thinking", false);
  fields.set("chat_template_kwargs", variables.json());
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
  return {index,           choice.text,         choice.tokens,
          choice.logprobs, choice.top_logprobs, choice.finish_reason,
          choice.score};
}

std::string spell(const Tokenizer& tokenizer, Token token) {
  const std::string_view bytes = tokenizer.token_bytes(token);
  if (is_whole_characters(bytes)) return std::string(bytes);
  std::string spelling = "bytes:";
  for (const char byte : bytes) spelling += fmt::format("\\x{:02x}", byte & 0xFF);
  return spelling;
}

Json logprob_json(float logprob) { return std::isfinite(logprob) ? logprob : -9999; }

Json list_logprobs(const Tokenizer& tokenizer, const Delta& delta) {
  Json list = Json::array();
  for (size_t i = 0; i < delta.logprobs.size(); ++i) {
    Json likeliest = Json::array();
    if (!delta.top_logprobs.empty()) {
      for (const auto& [token, logprob] : delta.top_logprobs[i]) {
        likeliest.push(describe(tokenizer, token, logprob));
      }
    }
    list.push(
        describe(tokenizer, delta.tokens[i], delta.logprobs[i]).add("top_logprobs", likeliest));
  }
  return list;
}

}  // namespace cria::server
