#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cria/error.h"
#include "cria/request.h"

namespace cria {

enum class FinishReason {
  stop,    ///< An end-of-sequence token, a stop string or a stop token.
  length,  ///< `max_tokens`, or a full context.
  cancelled,
  /// Its JSON or a call's arguments fail the schema, or a stop string cut its regex or grammar
  /// short.
  invalid,
  tool_calls,  ///< As `stop`, for a choice that has called tools.
};

/// As JSON spells it.
CRIA_API const char* to_string(FinishReason reason);

/// Logprobs are natural logarithms, of the model's distribution before any sampling option.
struct TokenLogprob {
  Token token = 0;
  float logprob = 0;
};

struct Choice {
  std::string text{};           ///< Valid UTF-8; by default without special tokens.
  std::vector<Token> tokens{};  ///< Includes a final end-of-sequence token.
  FinishReason finish_reason = FinishReason::length;
  std::vector<float> logprobs{};                          ///< One for each token, if asked for.
  std::vector<std::vector<TokenLogprob>> top_logprobs{};  ///< Likewise; likeliest first.
  /// From beam search, whose choices come best first; or the sum of a continuation's logprobs.
  std::optional<float> score{};

  /// What a chat's model thought before its reply. It is never part of `text`.
  std::string reasoning{};
  int reasoning_tokens = 0;  ///< How many of `tokens` that took.
  /// Only whole and valid calls. One that was cut short is left out.
  std::vector<ToolCall> tool_calls{};
  std::optional<std::string> stop_string{};  ///< The one that ended it, if any did.

  /// The reply as the next message of its chat.
  [[nodiscard]] Message message() const {
    return {.role = "assistant", .content = text, .reasoning = reasoning, .tool_calls = tool_calls};
  }
};

/// Each counts from when the engine took the request, once it had been checked and tokenized.
struct Timings {
  double queue_seconds = 0;        ///< Until it first ran.
  double first_token_seconds = 0;  ///< Until its first token, or its end if it has none.
  double total_seconds = 0;
};

struct Result {
  std::vector<Choice> choices{};
  std::uint64_t seed = 0;
  int prompt_tokens = 0;
  int cached_tokens = 0;  ///< Prompt tokens that another request had computed.
  /// With `echo`, one for each prompt token. The first is empty: nothing predicts it.
  std::vector<std::optional<float>> prompt_logprobs{};
  /// Likewise, if `logprobs` is above 0.
  std::vector<std::vector<TokenLogprob>> prompt_top_logprobs{};
  /// Only from `Engine::generate` for several requests; every other call throws instead. The
  /// choices then hold what came before the failure, as `cancelled`.
  std::optional<Error> error{};
  Timings timings{};
  int dropped_messages = 0;  ///< By `truncate_messages`.
};

struct PromptProgress {
  int done = 0;  ///< The tokens that have been computed, or were found in the cache.
  int total = 0;
};

/// The next part of one choice. The parts of a choice join up to exactly that `Choice`.
struct Delta {
  int index = 0;       ///< Which choice.
  std::string text{};  ///< Valid UTF-8; empty while a character or a possible stop is incomplete.
  std::vector<Token> tokens{};
  std::vector<float> logprobs{};
  std::vector<std::vector<TokenLogprob>> top_logprobs{};
  std::optional<FinishReason> finish_reason{};  ///< Set in the choice's last part.
  std::optional<float> score{};                 ///< Likewise, if the choice has one.

  std::string reasoning{};  ///< Valid UTF-8. All of it comes before any text or call.
  int reasoning_tokens = 0;
  std::vector<ToolCall> tool_calls{};        ///< Each comes whole, with its last token.
  std::optional<std::string> stop_string{};  ///< In the choice's last part, if it has one.

  /// Only with `report_progress`, in parts of choice 0 that have nothing else.
  std::optional<PromptProgress> prompt_progress{};
};

}  // namespace cria
