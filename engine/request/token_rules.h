#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cria/request.h"
#include "tokenizer/tokenizer.h"

namespace cria {

/// A request's `allowed_token_ids` and `bad_words`, which act through the sampler's masks.
class TokenRules {
 public:
  TokenRules() = default;
  /// Throws `Error`, naming the key, if either is out of range.
  TokenRules(const Request& request, const tokenizer::Tokenizer& tokenizer, int vocab_size);

  [[nodiscard]] bool empty() const { return allowed_.empty() && banned_runs_.empty(); }
  /// The memory that it holds.
  [[nodiscard]] size_t bytes() const;

  /// Clears the bits of the tokens that may not follow `output`.
  void narrow(std::span<const Token> output, std::span<uint32_t> mask) const;

 private:
  std::vector<uint32_t> allowed_;  // a mask; empty allows every token
  std::vector<std::vector<Token>> banned_runs_;
};

}  // namespace cria
