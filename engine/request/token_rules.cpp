#include "engine/request/token_rules.h"

#include <algorithm>
#include <string>
#include <utility>

#include "engine/request/request_checks.h"
#include "engine/request/text.h"
#include "kernels/sampling.h"

namespace cria {
namespace {

constexpr size_t kMaxBadWords = 1024;
constexpr size_t kMaxBadWordBytes = 256;

}  // namespace

TokenRules::TokenRules(const Request& request, const tokenizer::Tokenizer& tokenizer,
                       int vocab_size) {
  if (!request.allowed_token_ids.empty()) allowed_.resize(mask_words(vocab_size));
  for (const Token token : request.allowed_token_ids) {
    require_within({"allowed_token_ids", "an id in allowed_token_ids"}, token, 0, vocab_size - 1);
    allowed_[token / 32] |= 1U << token % 32;
  }

  require_within({"bad_words", "the number of bad_words"},
                 static_cast<double>(request.bad_words.size()), 0, kMaxBadWords);
  for (const std::string& given : request.bad_words) {
    const std::string word = given.substr(std::min(given.find_first_not_of(' '), given.size()));
    require_within({"bad_words", "the bytes in a bad word, after its leading spaces,"},
                   static_cast<double>(word.size()), 1, kMaxBadWordBytes);
    // A word has other tokens after a space.
    for (const std::string& text : {word, ' ' + word}) {
      std::vector<Token> run =
          reading_key("bad_words", [&] { return encode(tokenizer, text, false, "a bad word"); });
      if (!run.empty() && run.back() < vocab_size) banned_runs_.push_back(std::move(run));
    }
  }
}

size_t TokenRules::bytes() const {
  size_t bytes = allowed_.size() * sizeof(uint32_t);
  for (const std::vector<Token>& run : banned_runs_)
    bytes += sizeof(std::vector<Token>) + run.size() * sizeof(Token);
  return bytes;
}

void TokenRules::narrow(std::span<const Token> output, std::span<uint32_t> mask) const {
  for (size_t word = 0; word < allowed_.size(); ++word) mask[word] &= allowed_[word];
  for (const std::span<const Token> run : banned_runs_) {
    const size_t before = run.size() - 1;
    if (before > output.size() || !std::ranges::equal(run.first(before), output.last(before))) {
      continue;
    }
    mask[run.back() / 32] &= ~(1U << run.back() % 32);
  }
}

}  // namespace cria
