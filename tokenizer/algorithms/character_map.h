#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cria::tokenizer {

/// A sentencepiece model's rules for normalizing, such as NFKC's: texts, and what replaces each.
class CharacterMap {
 public:
  struct Rule {
    size_t size;  // of the text that is replaced
    std::string_view replacement;
  };

  /// `compiled` is the model's `precompiled_charsmap`, and may be empty. Throws `Error` if it is
  /// damaged.
  explicit CharacterMap(std::string_view compiled);

  [[nodiscard]] bool empty() const { return trie_.empty(); }

  /// The longest rule that matches at the start of `text`, or else one that keeps its first
  /// character. `text` is valid UTF-8 and not empty, and the rule covers whole characters.
  [[nodiscard]] Rule rule_at(std::string_view text) const;

 private:
  std::vector<uint32_t> trie_;  // a double array, whose values are offsets in `replacements_`
  std::string replacements_;    // each ends with a NUL
};

}  // namespace cria::tokenizer
