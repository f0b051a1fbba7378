#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cria/error.h"
#include "cria/request.h"

namespace cria {

enum class FinishReason {
  stop,    ///< An end-of-sequence token or a stop string.
  length,  ///< `max_tokens`, or a full context.
  cancelled,
  invalid,  ///< Its JSON fails the schema, or a stop string cut its regex or grammar short.
};

/// As JSON spells it.
CRIA_API const char* to_string(FinishReason reason);

/// Logprobs are natural logarithms, of the model's distribution before any sampling option.
struct TokenLogprob {
  Token token = 0;
  float logprob = 0;
};

struct Choice {
  std::string text;           ///< Valid UTF-8, without special tokens.
  std::vector<Token> tokens;  ///< Includes a final end-of-sequence token.
  FinishReason finish_reason = FinishReason::length;
  std::vector<float> logprobs;                          ///< One for each token, if asked for.
  std::vector<std::vector<TokenLogprob>> top_logprobs;  ///< Likewise; likeliest first.
  std::optional<float> score;  ///< From beam search, whose choices come best first.
};

struct Result {
  std::vector<Choice> choices;
  std::uint64_t seed = 0;
  int prompt_tokens = 0;
  int cached_tokens = 0;  ///< Prompt tokens that another request had computed.
  /// With `echo`, one for each prompt token. The first is empty: nothing predicts it.
  std::vector<std::optional<float>> prompt_logprobs;
  /// Likewise, if `logprobs` is above 0.
  std::vector<std::vector<TokenLogprob>> prompt_top_logprobs;
  /// Only from `Engine::generate` for several requests; every other call throws instead. The
  /// choices then hold what came before the failure, as `cancelled`.
  std::optional<Error> error;
};

/// The next part of one choice. The parts of a choice join up to exactly that `Choice`.
struct Delta {
  int index = 0;     ///< Which choice.
  std::string text;  ///< Valid UTF-8; empty while a character or a possible stop is incomplete.
  std::vector<Token> tokens;
  std::vector<float> logprobs;
  std::vector<std::vector<TokenLogprob>> top_logprobs;
  std::optional<FinishReason> finish_reason;  ///< Set in the choice's last part.
  std::optional<float> score;                 ///< Likewise, for beam search.
};

}  // namespace cria
