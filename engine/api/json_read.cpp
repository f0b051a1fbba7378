#include <fmt/format.h>

#include <cmath>
#include <set>

#include "cria/json.h"
#include "engine/api/json_read_chat.h"
#include "engine/api/request_keys.h"
#include "engine/base/errors.h"
#include "engine/base/json.h"
#include "engine/base/parsing.h"
#include "engine/base/request_id.h"
#include "engine/base/utf8.h"

namespace cria::json {
namespace {

TextOrTokens read_prompt(JsonView prompt) {
  if (prompt.is(Kind::array)) return prompt.as<std::vector<Token>>();
  return prompt.as<std::string>();
}

std::vector<TextOrTokens> read_continuations(JsonView list) {
  if (!list.is(Kind::array) || list.size() == 0)
    list.reject("must be an array of one or more texts or arrays of ids");
  std::vector<TextOrTokens> continuations;
  for (const JsonView& item : list.items()) continuations.push_back(read_prompt(item));
  return continuations;
}

std::map<Token, double> read_logit_bias(JsonView object) {
  std::map<Token, double> biases;
  for (const auto& [key, bias] : object.members()) {
    const std::optional<Token> token = parse_number<Token>(key);
    if (!token) object.fail(quote(key) + " is not a token id");
    const bool bans = bias.is(Kind::boolean) && !bias.as<bool>();
    if (!biases.emplace(*token, bans ? -HUGE_VAL : bias.as<double>()).second) {
      object.fail(fmt::format("token {} is given twice", *token));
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

TruncationSide read_truncation_side(JsonView value) {
  const auto side = value.as<std::string_view>();
  if (side != "left" && side != "right") value.reject(R"(must be "left" or "right")");
  return side == "left" ? TruncationSide::left : TruncationSide::right;
}

template <class T>
void assign(JsonView value, T& field) {
  field = value.as<T>();
}
template <class T>
void assign(JsonView value, std::optional<T>& field) {
  field = value.as<T>();
}
void assign(JsonView value, TextOrTokens& field) { field = read_prompt(value); }
void assign(JsonView value, std::vector<TextOrTokens>& field) { field = read_continuations(value); }
void assign(JsonView value, std::vector<Message>& field) { field = read_messages(value); }
void assign(JsonView value, std::vector<Tool>& field) { field = read_tools(value); }
void assign(JsonView value, ToolChoice& field) { field = read_tool_choice(value); }
void assign(JsonView value, LogitBias& field) { field = read_logit_bias(value); }
void assign(JsonView value, EarlyStopping& field) { field = read_early_stopping(value); }
void assign(JsonView value, TruncationSide& field) { field = read_truncation_side(value); }
void assign(JsonView value, Embedded<std::string> object) {
  object.field = value.members().empty() ? std::string() : value.text();
}
void assign(JsonView value, Embedded<std::optional<std::string>> schema) {
  schema.field = json_text_of(value);
}

/// Notes each key that is asked for, so that whatever is left can be refused.
class KeyReader {
 public:
  explicit KeyReader(JsonView object) : object_(object) {}

  std::optional<JsonView> find(std::string_view key) {
    known_.insert(key);
    return object_.find(key);
  }

  /// An absent key leaves its field as it is.
  template <class T>
  void read(std::string_view key, T& field) {
    if (const std::optional<JsonView> value = find(key)) assign(*value, field);
  }

  [[nodiscard]] std::vector<std::string> known_keys() const {
    return {known_.begin(), known_.end()};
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

Request read_request_keys(KeyReader& reader) {
  Request request;
  reader.find("id");
  for_each_key(request, [&](const char* key, auto&& field) { reader.read(key, field); });
  return request;
}

Request read_request(JsonView object) {
  KeyReader reader(object);
  Request request = read_request_keys(reader);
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

/// As in OpenAI's API: one text, one array of ids, or an array of either.
std::vector<TextOrTokens> read_inputs(JsonView input) {
  if (!input.is(Kind::array) || (input.size() > 0 && input.item(0).is_number())) {
    return {read_prompt(input)};
  }
  std::vector<TextOrTokens> inputs;
  for (const JsonView& item : input.items()) inputs.push_back(read_prompt(item));
  return inputs;
}

EmbeddingRequest read_embedding_request(JsonView object) {
  KeyReader reader(object);
  EmbeddingRequest request;
  reader.find("id");
  if (const auto input = reader.find("input")) request.input = read_inputs(*input);
  reader.read("prompt_name", request.prompt_name);
  reader.read("prompt", request.prompt);
  reader.read("dimensions", request.dimensions);
  reader.read("normalize", request.normalize);
  reader.read("truncate", request.truncate);
  reader.read("cache_salt", request.cache_salt);
  reader.read("priority", request.priority);
  reader.refuse_unknown_keys(ErrorCode::invalid_request);
  if (!object.find("input")) throw Error(ErrorCode::invalid_request, "input is missing", "input");
  return request;
}

template <class Read>
auto parse_with_id(std::string_view text, std::string* id, const Read& read) {
  return throwing_only_errors([&] {
    if (id != nullptr) id->clear();
    if (text.size() > kMaxRequestBytes) {
      throw Error(ErrorCode::invalid_request,
                  fmt::format("the request is larger than {} MiB", kMaxRequestBytes >> 20));
    }
    require_utf8(text, "the request");
    const JsonDocument document(text, ErrorCode::invalid_request);
    if (id != nullptr && document.root().find("id")) *id = id_as_written(text);
    return read(document.root());
  });
}

}  // namespace

Request parse_request(std::string_view text, std::string* id) {
  return parse_with_id(text, id, read_request);
}

EmbeddingRequest parse_embedding_request(std::string_view text, std::string* id) {
  return parse_with_id(text, id, read_embedding_request);
}

std::vector<std::string> request_keys() {
  return throwing_only_errors([] {
    const JsonDocument nothing("{}", ErrorCode::internal);
    KeyReader reader(nothing.root());
    read_request_keys(reader);
    return reader.known_keys();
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
    reader.read("kv_dtype", options.kv_dtype);
    reader.read("offload", options.offload);
    reader.read("chat_template", options.chat_template);
    reader.refuse_unknown_keys(ErrorCode::invalid_option);
    return options;
  });
}

}  // namespace cria::json
