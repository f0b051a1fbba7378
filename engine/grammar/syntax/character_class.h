#pragma once

#include "engine/grammar/automata/rules.h"

namespace cria::grammar {

/// JavaScript and Python differ on `\d`, `\s` and `\w`. So that an output matches in both
/// languages, a class keeps both meanings, and masks allow only the characters that are in both.
struct CharacterClass {
  Characters javascript;
  Characters python;

  static CharacterClass range(char32_t first, char32_t last) {
    return {{{first, last}}, {{first, last}}};
  }

  [[nodiscard]] bool is_single() const {
    return python.size() == 1 && python[0].first == python[0].second;
  }

  void add(const CharacterClass& other) {
    javascript.insert(javascript.end(), other.javascript.begin(), other.javascript.end());
    python.insert(python.end(), other.python.begin(), other.python.end());
  }

  [[nodiscard]] CharacterClass opposite() const {
    return {complement(javascript), complement(python)};
  }

  [[nodiscard]] Characters in_either() const {
    Characters all = javascript;
    all.insert(all.end(), python.begin(), python.end());
    return all;
  }

  [[nodiscard]] Characters in_both() const { return complement(opposite().in_either()); }
};

/// `name` is `d`, `s` or `w`.
const CharacterClass& named_class(char name);

}  // namespace cria::grammar
