#pragma once

#include <span>

#include "tools/server/logprobs.h"
#include "tools/server/route.h"

/// What OpenAI's completions and chats have in common.
namespace cria::server::openai {

/// What a client asked its reply to hold. The engine may have been asked for more.
struct ReplyOptions {
  Json id;
  bool ends_with_usage = false;  ///< Of a stream, as is the next.
  bool always_has_usage = false;
  int choices = 1;  ///< Of each prompt.
  std::optional<int> logprobs;
  std::optional<int> prompt_logprobs;
  bool echoes = false;
  bool has_token_ids = false;
  bool spells_ids = false;
  bool has_reasoning = true;
  bool has_function_call = false;  ///< In place of `tool_calls`, for a request with `functions`.
};

/// Writes what a reply, and each event of a stream, has around its choices.
class EnvelopeWriter : public Writer {
 public:
  EnvelopeWriter(ReplyOptions options, const Model& model)
      : options_(std::move(options)),
        model_(model),
        logprobs_{model.engine.tokenizer(), static_cast<size_t>(options_.logprobs.value_or(0)),
                  options_.spells_ids} {}

  size_t begin(const std::vector<std::span<const Token>>& prompts) override;

 protected:
  // `kind` is the value of the key `object`.
  /// An event of a stream.
  [[nodiscard]] Json chunk(const char* kind, const Json& choice) const;
  [[nodiscard]] Json progress_chunk(const char* kind, const PromptProgress& progress) const;
  [[nodiscard]] Json with_usage(const char* kind, const Json& choices,
                                const Outcome& outcome) const;
  /// `output` goes under `key`. `delta` gives the ids, and whether and how the choice ends here.
  [[nodiscard]] Json choice_json(size_t index, const char* key, const Json& output,
                                 const Json& logprobs, const Delta& delta) const;
  /// Adds what was asked for of one prompt's ids and logprobs.
  void describe_prompt(size_t prompt, const Result& result, Json& object) const;
  /// The choices to show, each as one delta: all of them, or the likeliest if there are more.
  [[nodiscard]] std::vector<Delta> shown_choices(const Result& result) const;
  /// Whether a stream has anything to show of this part, other than its end.
  [[nodiscard]] bool shows(const Delta& delta) const;
  /// Call this for each part of a stream.
  void count_tokens(const Delta& delta) { completion_tokens_ += std::ssize(delta.tokens); }

  const ReplyOptions options_;
  const Model& model_;
  const LogprobWriter logprobs_;
  std::vector<std::span<const Token>> prompts_;

 private:
  [[nodiscard]] Json around(const char* kind, const Json& choices) const;
  [[nodiscard]] Json finish_reason(const Delta& delta) const;
  [[nodiscard]] Json usage(int64_t completion_tokens) const;

  std::chrono::system_clock::time_point created_ = std::chrono::system_clock::now();
  int64_t prompt_tokens_ = 0;
  int64_t completion_tokens_ = 0;  // of a stream, so far
};

/// Reads the keys that completions and chats share, and all that the route has left, into `task`.
ReplyOptions read_shared(Fields& fields, const Model& model, const char* id_prefix, Task& task);

/// Gathers a chat's keys that only bear on its template and its reasoning.
void translate_template_keys(Fields& fields);

// Each turns another server's own keys into cria's, drops those that change nothing, and refuses
// the rest.
void translate_vllm_keys(Fields& fields);
void translate_llama_cpp_keys(Fields& fields, const Model& model);

inline int64_t unix_time(std::chrono::system_clock::time_point time) {
  return std::chrono::system_clock::to_time_t(time);
}

}  // namespace cria::server::openai
