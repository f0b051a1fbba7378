#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <charconv>
#include <set>

#include "cria/json.h"
#include "engine/base/errors.h"
#include "engine/base/json_object.h"
#include "engine/request/chat.h"
#include "engine/request/text.h"

namespace cria::json {
namespace {

/// Notes each key that is asked for, so that whatever is left can be refused.
class KeyReader {
 public:
  explicit KeyReader(const JsonObject& object) : object_(object) {}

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
  if (object.find_raw("messages") != nullptr) {
    if (prompt != nullptr) object.fail("a request has either a prompt or messages, not both");
    return {};
  }
  if (prompt == nullptr) object.fail("prompt is missing, and so is messages");
  if (prompt->is_array()) return object.require<std::vector<int>>("prompt");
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

EarlyStopping read_early_stopping(const JsonObject& object) {
  const nlohmann::json* value = object.find_raw("early_stopping");
  if (value == nullptr || *value == false) return EarlyStopping::when_behind;
  if (*value == true) return EarlyStopping::at_once;
  if (*value != "never") object.fail(R"(early_stopping must be true, false or "never")");
  return EarlyStopping::never;
}

Request read_request(const JsonObject& object) {
  Request request;
  KeyReader reader(object);
  reader.read("max_tokens", request.max_tokens);
  reader.read("min_tokens", request.min_tokens);
  reader.read("stop", request.stop);
  reader.read("ignore_eos", request.ignore_eos);
  reader.read("n", request.n);
  reader.read("logprobs", request.logprobs);
  reader.read("echo", request.echo);
  reader.read("num_beams", request.num_beams);
  reader.read("length_penalty", request.length_penalty);
  reader.read("regex", request.regex);
  reader.read("grammar", request.grammar);
  reader.read("cache_salt", request.cache_salt);

  SamplingOptions& sampling = request.sampling;
  reader.read("temperature", sampling.temperature);
  reader.read("top_k", sampling.top_k);
  reader.read("top_p", sampling.top_p);
  reader.read("min_p", sampling.min_p);
  reader.read("temperature_last", sampling.temperature_last);
  reader.read("repetition_penalty", sampling.repetition_penalty);
  reader.read("frequency_penalty", sampling.frequency_penalty);
  reader.read("presence_penalty", sampling.presence_penalty);
  reader.read("penalty_window", sampling.penalty_window);
  reader.read("no_repeat_ngram_size", sampling.no_repeat_ngram_size);
  reader.read("seed", sampling.seed);

  for (const char* key : {"id", "prompt", "messages", "chat_template_kwargs", "logit_bias",
                          "early_stopping", "json_schema"}) {
    reader.known(key);
  }
  reader.refuse_unknown_keys();
  request.prompt = read_prompt(object);
  sampling.logit_bias = read_logit_bias(object);
  request.early_stopping = read_early_stopping(object);
  return request;
}

}  // namespace

Request parse_request(std::string_view text, std::string* id) {
  return throwing_only_errors([&] {
    if (id != nullptr) id->clear();
    if (text.size() > kMaxRequestBytes) {
      throw Error(ErrorCode::invalid_request,
                  fmt::format("the request is larger than {} MiB", kMaxRequestBytes >> 20));
    }
    require_utf8(text, "the request");
    const JsonObject object = JsonObject::parse(text, "", ErrorCode::invalid_request);
    if (id != nullptr && object.find_raw("id") != nullptr) *id = member_as_written(text, "id");
    Request request = read_request(object);

    const auto has = [&](const char* key) { return object.find_raw(key) != nullptr; };
    if (has("messages") || has("chat_template_kwargs") || has("json_schema")) {
      read_ordered_keys(text, request);
    }
    return request;
  });
}

EngineOptions parse_options(std::string_view text) {
  return throwing_only_errors([&] {
    const JsonObject object = JsonObject::parse(text, "", ErrorCode::invalid_option);
    EngineOptions options;
    KeyReader reader(object);
    reader.read("device", options.device);
    reader.read("dtype", options.dtype);
    reader.read("max_batch", options.max_batch);
    reader.read("max_context", options.max_context);
    reader.read("kv_tokens", options.kv_tokens);
    reader.read("memory_budget", options.memory_budget);
    reader.read("prefix_cache", options.prefix_cache);
    reader.read("max_step_tokens", options.max_step_tokens);
    reader.read("max_queue", options.max_queue);
    reader.read("threads", options.threads);
    reader.read("reproducible", options.reproducible);
    reader.read("draft", options.draft);
    reader.read("draft_tokens", options.draft_tokens);
    reader.read("cache_share", options.cache_share);
    reader.refuse_unknown_keys();
    return options;
  });
}

}  // namespace cria::json
