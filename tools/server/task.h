#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cria/engine.h"
#include "tools/server/capabilities.h"
#include "tools/server/fields.h"
#include "tools/server/metrics.h"

/// What the routes of every API have in common.
namespace cria::server {

/// What is being served.
struct Model {
  Engine& engine;
  Metrics& metrics;
  std::string name;
  std::chrono::system_clock::time_point loaded_at;
  int max_queue;
  Capabilities capabilities{engine};
  /// What serves embeddings: this model, another one, or null.
  const Model* embedder = nullptr;

  /// This model, and the embedder if that is another.
  [[nodiscard]] std::vector<const Model*> all() const {
    if (embedder == nullptr || embedder == this) return {this};
    return {this, embedder};
  }
};

inline constexpr int kMaxChoices = 1024;  ///< Over all of a request's prompts.

using Prompt = TextOrTokens;

struct Outcome {
  std::vector<Result> results;  ///< One for each prompt.
  // From the request's arrival.
  std::chrono::nanoseconds to_first_token{};
  std::chrono::nanoseconds to_end{};
  Embeddings embeddings;  ///< In place of `results`.
};

/// Puts one request's output into its API's shape.
class Writer {
 public:
  virtual ~Writer() = default;
  /// Comes first, with each prompt's tokens, which last until the reply is written. Returns about
  /// how many bytes of the reply will repeat the prompts.
  virtual size_t begin(const std::vector<std::span<const Token>>&) { return 0; }
  /// The body of a reply that is not streamed.
  virtual Json whole(const Outcome& outcome) = 0;
  // The events of a streamed reply: to start it, for each part of a prompt's output, and to end it.
  virtual std::vector<Json> start() { return {}; }
  virtual std::vector<Json> part(size_t prompt, const Delta& delta) = 0;
  virtual std::vector<Json> progress(const PromptProgress&) { return {}; }
  virtual std::vector<Json> end(const Outcome& outcome) = 0;
  /// In place of `end`. `error` is in the API's shape.
  virtual std::vector<Json> fail(const Json& error) { return {error}; }
};

/// A client's request, in the engine's terms. Set its members by assignment: if a designated
/// initialiser throws, GCC 12 destroys `request.prompt` without having constructed it.
struct Task {
  Request request;
  /// The request runs once with each. A chat has one, which is empty.
  std::vector<Prompt> prompts;
  /// For the embedder, in place of the two above.
  std::optional<EmbeddingRequest> embedding;
  bool stream = false;
  std::unique_ptr<Writer> writer;
};

/// Reads the fields that are left as cria's own keys. The public API takes them only as text, so
/// these are written out and parsed again.
Request parse_rest(Fields& fields);

/// For an API whose reply has no place for several choices, or for the prompt.
void refuse_all_but_one_reply(Fields& fields);

/// Takes a key that says how many of the likeliest tokens to report.
std::optional<int> take_alternatives(Fields& fields, std::string_view key);
/// Turns `logprobs: true` and `top_logprobs: N` into cria's `logprobs: N`.
void translate_logprobs(Fields& fields);
/// Turns `repeat_penalty`, and `repeat_last_n` or its default, into cria's keys.
void translate_repeat_keys(Fields& fields);
void turn_penalties_off(Fields& fields);
/// Constrains the output to any JSON object, as the client's key `source` asked.
void ask_for_json(Fields& fields, std::string_view source);

/// Replaces each of `messages` with what `edit` makes of it.
void edit_messages(Fields& fields, const std::function<void(Fields& message)>& edit);

/// A whole choice as one delta.
Delta as_delta(const Choice& choice, int index);

Json ids_json(std::span<const Token> tokens);
/// A call's arguments as a value.
Json arguments_json(std::string_view arguments);
/// `{"input_tokens": N}`, for a chat.
Json input_tokens_json(const Request& request, const Model& model);

/// 24 hexadecimal digits.
std::string random_id();

}  // namespace cria::server
