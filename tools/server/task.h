#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cria/engine.h"
#include "tools/server/fields.h"
#include "tools/server/metrics.h"

/// What the routes of OpenAI's API and of Ollama's have in common.
namespace cria::server {

/// What is being served.
struct Model {
  Engine& engine;
  Metrics& metrics;
  std::string name;
  std::chrono::system_clock::time_point loaded_at;
  int max_queue;
};

using Prompt = decltype(Request::prompt);

struct Outcome {
  std::vector<Result> results;  ///< One for each prompt.
  // From the request's arrival.
  std::chrono::nanoseconds to_first_token{};
  std::chrono::nanoseconds to_end{};
};

/// Puts one request's output into its API's shape.
class Writer {
 public:
  virtual ~Writer() = default;
  /// The body of a reply that is not streamed.
  virtual Json whole(const Outcome& outcome) = 0;
  // The events of a streamed reply: for each part of a prompt's output, and then to end it.
  virtual std::vector<Json> part(size_t prompt, const Delta& delta) = 0;
  virtual std::vector<Json> end(const Outcome& outcome) = 0;
};

/// A client's request, in the engine's terms. Set its members by assignment: if a designated
/// initialiser throws, GCC 12 destroys `request.prompt` without having constructed it.
struct Task {
  Request request;
  /// The request runs once with each. A chat has one, which is empty.
  std::vector<Prompt> prompts;
  bool stream = false;
  std::unique_ptr<Writer> writer;
};

/// Reads the fields that are left as cria's own keys. The public API takes them only as text, so
/// these are written out and parsed again.
Request parse_rest(Fields& fields);

/// Throws if the reply could hold too many logprobs at once, since each takes hundreds of bytes.
void refuse_huge_reply(const Task& task, const Model& model);

/// Turns `logprobs: true` and `top_logprobs: N` into cria's `logprobs: N`.
void translate_logprobs(Fields& fields);
/// Constrains the output to any JSON object, as the client's key `source` asked.
void ask_for_json(Fields& fields, std::string_view source);
/// Sets the variable by which reasoning models' templates turn their reasoning off.
void disable_thinking(Fields& fields, std::string_view source);

/// Replaces each of `messages` with what `edit` makes of it.
void edit_messages(Fields& fields, const std::function<void(Fields& message)>& edit);

/// A whole choice as one delta.
Delta as_delta(const Choice& choice, int index);

/// A token's text. One that is not whole characters is spelt as OpenAI does: bytes:\xe2\x80.
std::string spell(const Tokenizer& tokenizer, Token token);
/// JSON has no minus infinity, for which OpenAI writes -9999.
Json logprob_json(float logprob);
/// `{token, logprob, bytes, top_logprobs}` for each token.
Json list_logprobs(const Tokenizer& tokenizer, const Delta& delta);

}  // namespace cria::server
