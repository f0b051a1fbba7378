#include "cria/json.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <charconv>
#include <set>

#include "engine/errors.h"
#include "engine/json_object.h"

namespace cria::json {
namespace {

// Ordered, so that keys come out as written here.
using Json = nlohmann::ordered_json;

/// Notes each key that is asked for, so that whatever is left can be refused.
class RequestReader {
 public:
  explicit RequestReader(const JsonObject& object) : object_(object) {}

  template <class T>
  void read(const std::string& key, std::optional<T>& field) {
    field = object_.find<T>(known(key));
  }

  template <class T>
  void read(const std::string& key, T& field) {
    field = object_.find<T>(known(key)).value_or(field);
  }

  const std::string& known(const std::string& key) { return *known_.insert(key).first; }

  void refuse_unknown_keys() const {
    for (const std::string& key : object_.keys()) {
      if (!known_.contains(key)) object_.fail("unknown key " + quote(key));
    }
  }

 private:
  const JsonObject& object_;
  std::set<std::string> known_;
};

decltype(Request::prompt) read_prompt(const JsonObject& object) {
  const nlohmann::json* prompt = object.find_raw("prompt");
  if (prompt != nullptr && prompt->is_array()) return object.require<std::vector<int>>("prompt");
  return object.require<std::string>("prompt");
}

std::map<Token, double> read_logit_bias(const JsonObject& object) {
  std::map<Token, double> biases;
  const std::optional<JsonObject> entries = object.find_object("logit_bias");
  if (!entries) return biases;
  for (const std::string& key : entries->keys()) {
    Token token = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), token);
    if (error != std::errc() || end != key.data() + key.size()) {
      entries->fail(quote(key) + " is not a token id");
    }
    if (!biases.emplace(token, entries->require<double>(key)).second) {
      entries->fail(fmt::format("token {} is given twice", token));
    }
  }
  return biases;
}

Request read_request(const JsonObject& object) {
  Request request;
  RequestReader reader(object);
  reader.read("max_tokens", request.max_tokens);
  reader.read("min_tokens", request.min_tokens);
  reader.read("stop", request.stop);
  reader.read("ignore_eos", request.ignore_eos);
  reader.read("n", request.n);
  reader.read("logprobs", request.logprobs);
  reader.read("echo", request.echo);

  SamplingOptions& sampling = request.sampling;
  reader.read("temperature", sampling.temperature);
  reader.read("top_k", sampling.top_k);
  reader.read("top_p", sampling.top_p);
  reader.read("min_p", sampling.min_p);
  reader.read("temperature_last", sampling.temperature_last);
  reader.read("repetition_penalty", sampling.repetition_penalty);
  reader.read("frequency_penalty", sampling.frequency_penalty);
  reader.read("presence_penalty", sampling.presence_penalty);
  reader.read("no_repeat_ngram_size", sampling.no_repeat_ngram_size);
  reader.read("seed", sampling.seed);

  for (const char* key : {"id", "prompt", "logit_bias"}) reader.known(key);
  reader.refuse_unknown_keys();
  request.prompt = read_prompt(object);
  sampling.logit_bias = read_logit_bias(object);
  return request;
}

/// The double that prints as the float's own shortest digits, and so reads back as that float.
double shortest(float value) {
  const std::string digits = fmt::format("{}", value);
  double wide = value;
  std::from_chars(digits.data(), digits.data() + digits.size(), wide);
  return wide;
}

const char* name_of(FinishReason reason) {
  if (reason == FinishReason::stop) return "stop";
  return reason == FinishReason::length ? "length" : "cancelled";
}

const char* name_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_request:
      return "invalid_request";
    case ErrorCode::invalid_option:
      return "invalid_option";
    case ErrorCode::not_found:
      return "not_found";
    case ErrorCode::invalid_checkpoint:
      return "invalid_checkpoint";
    case ErrorCode::unsupported:
      return "unsupported";
    case ErrorCode::out_of_memory:
      return "out_of_memory";
    case ErrorCode::device:
      return "device";
    case ErrorCode::download:
      return "download";
    case ErrorCode::queue_full:
      return "queue_full";
    case ErrorCode::numerical:
      return "numerical";
    case ErrorCode::internal:
      break;
  }
  return "internal";
}

Json to_json(const Choice& choice) {
  Json out = {{"text", choice.text},
              {"tokens", choice.tokens},
              {"finish_reason", name_of(choice.finish_reason)}};
  for (const float logprob : choice.logprobs) out["logprobs"].push_back(shortest(logprob));
  for (const std::vector<TokenLogprob>& likeliest : choice.top_logprobs) {
    Json& entries = out["top_logprobs"].emplace_back(Json::array());
    for (const TokenLogprob& entry : likeliest) {
      entries.push_back({{"token", entry.token}, {"logprob", shortest(entry.logprob)}});
    }
  }
  return out;
}

Json start_object(std::string_view id) {
  Json out = Json::object();
  if (!id.empty()) out["id"] = Json::parse(id);
  return out;
}

/// A message may quote a path or a request that is not UTF-8.
std::string to_line(const Json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace

Request parse_request(std::string_view text, std::string* id) {
  return throwing_only_errors([&] {
    if (id != nullptr) id->clear();
    if (text.size() > kMaxRequestBytes) {
      throw Error(ErrorCode::invalid_request,
                  fmt::format("the request is larger than {} MiB", kMaxRequestBytes >> 20));
    }
    const JsonObject object = JsonObject::parse(text, "", ErrorCode::invalid_request);
    const nlohmann::json* given_id = object.find_raw("id");
    if (id != nullptr && given_id != nullptr) *id = given_id->dump();
    return read_request(object);
  });
}

std::string format(const Result& result, std::string_view id) {
  return throwing_only_errors([&] {
    Json out = start_object(id);
    for (const Choice& choice : result.choices) out["choices"].push_back(to_json(choice));
    out["seed"] = result.seed;
    out["prompt_tokens"] = result.prompt_tokens;
    out["cached_tokens"] = result.cached_tokens;
    for (const std::optional<float>& logprob : result.prompt_logprobs) {
      out["prompt_logprobs"].push_back(logprob ? Json(shortest(*logprob)) : Json());
    }
    return to_line(out);
  });
}

std::string format(const Error& error, std::string_view id) {
  return throwing_only_errors([&] {
    Json out = start_object(id);
    out["error"] = {{"code", name_of(error.code())}, {"message", error.what()}};
    return to_line(out);
  });
}

}  // namespace cria::json
