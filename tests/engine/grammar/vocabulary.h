#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cria/request.h"
#include "engine/grammar/grammar.h"
#include "tokenizer/tokenizer.h"

namespace cria::grammar {

/// Each byte, then tokens that cross the borders of rules, characters and escapes.
class Vocabulary final : public tokenizer::Tokenizer {
 public:
  static constexpr Token kSpecial = 256;

  Vocabulary() {
    for (int byte = 0; byte < 256; ++byte) tokens_.emplace_back(1, static_cast<char>(byte));
    tokens_.insert(tokens_.end(), {"",     "</s>",  "luk", "luluk", "aa",    "aaaaaaa", "ab", "a\"",
                                   "a\",", "\":\"", "\"]", "\"}",   "[[",    "]]",      "1,", "12",
                                   "\\n",  "n\\",   "é",   "\xA9x", "a\xC3", "))",      " a"});
  }

  void add(std::string token) { tokens_.push_back(std::move(token)); }

  [[nodiscard]] std::vector<Token> encode(std::string_view, bool) const override { return {}; }
  [[nodiscard]] Token size() const override { return static_cast<Token>(tokens_.size()); }
  [[nodiscard]] bool contains(Token id) const override { return id >= 0 && id < size(); }
  [[nodiscard]] bool adds_leading_space() const override { return false; }
  [[nodiscard]] std::string_view bytes(Token id) const override {
    return contains(id) ? std::string_view(tokens_[id]) : "";
  }

 private:
  std::vector<std::string> tokens_;
};

/// Whether the whole of `text` matches. A matcher gets time only for each mask, so a long text is
/// given to it in parts.
inline bool matches_whole(Matcher matcher, std::string_view text, const Vocabulary& vocabulary) {
  constexpr size_t kPartBytes = 256;
  std::vector<uint32_t> mask((vocabulary.size() + 31) / 32);
  for (; text.size() > kPartBytes; text.remove_prefix(kPartBytes)) {
    for (const char byte : text.substr(0, kPartBytes)) {
      if (!matcher.accept({&byte, 1})) return false;
    }
    matcher.fill_mask(mask);
  }
  return matcher.is_complete(text);
}

}  // namespace cria::grammar
