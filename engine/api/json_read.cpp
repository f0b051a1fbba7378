#include <fmt/format.h>

#include <charconv>
#include <set>

#include "cria/json.h"
#include "engine/base/errors.h"
#include "engine/base/json.h"
#include "engine/base/json_writer.h"
#include "engine/base/request_id.h"
#include "engine/base/utf8.h"

namespace cria::json {
namespace {

using Kind = JsonView::Kind;

/// Notes each key that is asked for, so that whatever is left can be refused.
class KeyReader {
 public:
  explicit KeyReader(JsonView object) : object_(object) {}

  std::optional<JsonView> find(std::string_view key) {
    known_.insert(key);
    return object_.find(key);
  }

  // An absent key leaves its field as it is.
  template <class T>
  void read(std::string_view key, T& field) {
    if (const std::optional<JsonView> value = find(key)) field = value->as<T>();
  }
  template <class T>
  void read(std::string_view key, std::optional<T>& field) {
    if (const std::optional<JsonView> value = find(key)) field = value->as<T>();
  }
  template <class T, class Convert>
  void read(std::string_view key, T& field, const Convert& convert) {
    if (const std::optional<JsonView> value = find(key)) field = convert(*value);
  }

  void refuse_unknown_keys(ErrorCode code) const {
    for (const auto& [key, value] : object_.members()) {
      if (!known_.contains(key)) throw Error(code, "unknown key " + quote(key), value.path());
    }
  }

 private:
  JsonView object_;
  std::set<std::string_view> known_;
};

decltype(Request::prompt) read_prompt(JsonView prompt) {
  if (prompt.is(Kind::array)) return prompt.as<std::vector<Token>>();
  return prompt.as<std::string>();
}

/// OpenAI's other form of content is a list of parts. They become lines, since most templates need
/// a string.
std::string read_content(JsonView content) {
  if (!content.is(Kind::array)) return content.as<std::string>();
  std::string lines;
  for (const JsonView& part : content.items()) {
    if (!part.is(Kind::object) || part.find<std::string_view>("type") != "text") {
      part.reject(R"(must be like {"type": "text", "text": "..."})");
    }
    lines.append(part.require<std::string_view>("text")) += '\n';
  }
  if (!lines.empty()) lines.pop_back();
  return lines;
}

Message read_message(JsonView object) {
  Message message{.role = object.require<std::string>("role")};
  if (const auto content = object.find("content")) message.content = read_content(*content);
  for (const auto& [key, value] : object.members()) {
    if (key == "role" || key == "content") continue;
    message.extra += message.extra.empty() ? '{' : ',';
    message.extra += write_json_string(key) + ':' + value.text();
  }
  if (!message.extra.empty()) message.extra += '}';
  return message;
}

std::vector<Message> read_messages(JsonView list) {
  if (!list.is(Kind::array) || list.size() == 0) {
    list.reject("must be an array of one or more objects");
  }
  std::vector<Message> messages;
  for (const JsonView& message : list.items()) messages.push_back(read_message(message));
  return messages;
}

std::string read_template_kwargs(JsonView object) {
  return object.members().empty() ? std::string() : object.text();
}

std::string read_schema(JsonView schema) {
  return schema.is(Kind::string) ? schema.as<std::string>() : schema.text();
}

std::map<Token, double> read_logit_bias(JsonView object) {
  std::map<Token, double> biases;
  for (const auto& [key, bias] : object.members()) {
    Token token = 0;
    const auto [end, error] = std::from_chars(key.begin(), key.end(), token);
    if (error != std::errc() || end != key.end()) object.fail(quote(key) + " is not a token id");
    if (!biases.emplace(token, bias.as<double>()).second) {
      object.fail(fmt::format("token {} is given twice", token));
    }
  }
  return biases;
}

EarlyStopping read_early_stopping(JsonView value) {
  if (value.is(Kind::boolean)) {
    return value.as<bool>() ? EarlyStopping::at_once : EarlyStopping::when_behind;
  }
  if (!value.is(Kind::string) || value.as<std::string_view>() != "never") {
    value.reject(R"(must be true, false or "never")");
  }
  return EarlyStopping::never;
}

Request read_request(JsonView object) {
  Request request;
  KeyReader reader(object);
  reader.find("id");
  reader.read("prompt", request.prompt, read_prompt);
  reader.read("messages", request.messages, read_messages);
  reader.read("chat_template_kwargs", request.chat_template_kwargs, read_template_kwargs);
  reader.read("max_tokens", request.max_tokens);
  reader.read("min_tokens", request.min_tokens);
  reader.read("stop", request.stop);
  reader.read("ignore_eos", request.ignore_eos);
  reader.read("n", request.n);
  reader.read("logprobs", request.logprobs);
  reader.read("echo", request.echo);
  reader.read("num_beams", request.num_beams);
  reader.read("length_penalty", request.length_penalty);
  reader.read("early_stopping", request.early_stopping, read_early_stopping);
  reader.read("json_schema", request.json_schema, read_schema);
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
  reader.read("logit_bias", sampling.logit_bias, read_logit_bias);
  reader.read("seed", sampling.seed);
  reader.refuse_unknown_keys(ErrorCode::invalid_request);

  const bool has_prompt = object.find("prompt").has_value();
  if (has_prompt && !request.messages.empty()) {
    throw Error(ErrorCode::invalid_request, "a request has either a prompt or messages, not both",
                "messages");
  }
  if (!has_prompt && request.messages.empty()) {
    throw Error(ErrorCode::invalid_request, "prompt is missing, and so is messages", "prompt");
  }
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
    const JsonDocument document(text, ErrorCode::invalid_request);
    if (id != nullptr && document.root().find("id")) *id = id_as_written(text);
    return read_request(document.root());
  });
}

EngineOptions parse_options(std::string_view text) {
  return throwing_only_errors([&] {
    const JsonDocument document(text, ErrorCode::invalid_option);
    EngineOptions options;
    KeyReader reader(document.root());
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
    reader.read("quantize", options.quantize);
    reader.read("activations", options.activations);
    reader.refuse_unknown_keys(ErrorCode::invalid_option);
    return options;
  });
}

}  // namespace cria::json
