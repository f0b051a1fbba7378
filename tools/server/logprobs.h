#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cria/result.h"
#include "cria/tokenizer.h"
#include "tools/server/json_text.h"

namespace cria::server {

bool is_whole_characters(std::string_view bytes);
/// As a list of numbers.
Json bytes_json(std::string_view bytes);

/// JSON has no minus infinity, for which OpenAI writes -9999.
Json logprob_json(float logprob);

/// Writes logprobs in the shapes of the APIs.
struct LogprobWriter {
  /// The likeliest tokens at each position. Empty if none were asked for.
  using Likeliest = std::vector<std::vector<TokenLogprob>>;

  const Tokenizer& tokenizer;
  size_t alternatives = 0;  ///< How many of the likeliest to write. The engine may give more.
  bool spells_ids = false;  ///< As in token_id:42.

  /// A token that is not whole characters is spelt as OpenAI does: bytes:\xe2\x80.
  [[nodiscard]] std::string spell(Token token) const;

  /// For chats: `{token, logprob, bytes, top_logprobs}` for each token.
  [[nodiscard]] Json list(const Delta& delta) const;
  /// For completions: the alternatives at one position and the chosen token, keyed by spelling.
  /// Where two are spelt alike, the likelier one is kept.
  [[nodiscard]] Json by_spelling(const Likeliest& likeliest, size_t position,
                                 TokenLogprob chosen) const;
  /// vLLM's `prompt_logprobs`: at each position, `{logprob, rank, decoded_token}` by id.
  [[nodiscard]] Json of_prompt(std::span<const Token> prompt, const Result& result) const;

 private:
  [[nodiscard]] std::span<const TokenLogprob> alternatives_at(const Likeliest& likeliest,
                                                              size_t position) const;
  [[nodiscard]] Json describe(TokenLogprob entry) const;
};

}  // namespace cria::server
