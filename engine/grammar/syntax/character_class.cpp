#include "engine/grammar/syntax/character_class.h"

#include <utf8proc.h>

#include <algorithm>
#include <string_view>

namespace cria::grammar {
namespace {

/// The characters up to `last` whose Unicode category starts with one of `prefixes`.
Characters of_categories(std::initializer_list<std::string_view> prefixes, char32_t last) {
  Characters characters;
  for (char32_t c = 0; c <= last; ++c) {
    const std::string_view category = utf8proc_category_string(static_cast<int32_t>(c));
    const auto starts_it = [&](std::string_view prefix) { return category.starts_with(prefix); };
    if (std::ranges::none_of(prefixes, starts_it)) continue;
    if (characters.empty() || characters.back().second + 1 != c) characters.emplace_back(c, c);
    characters.back().second = c;
  }
  return characters;
}

}  // namespace

// The classes are never freed, since a request may come from a destructor that runs during `exit`.
const CharacterClass& named_class(char name) {
  if (name == 'd') {
    constexpr char32_t kLastOfTwoPlanes = 0x1FFFF;  // the others have no digits
    static const auto& digits =
        *new CharacterClass{{{'0', '9'}}, of_categories({"Nd"}, kLastOfTwoPlanes)};
    return digits;
  }
  if (name == 's') {
    static const auto& spaces = *new CharacterClass([] {
      const Characters separators = of_categories({"Z"}, 0x3000);
      CharacterClass all{separators, separators};
      all.add({{{'\t', '\r'}, {0xFEFF, 0xFEFF}},
               {{'\t', '\r'}, {0x1C, 0x1F}, {0x85, 0x85}, {0x180E, 0x180E}}});
      return all;
    }());
    return spaces;
  }
  static const auto& word = *new CharacterClass([] {
    // A later Unicode may add letters anywhere but among the emoji and after the ideographs.
    constexpr char32_t kFirstEmoji = 0x1F000;
    CharacterClass all{{{'0', '9'}, {'A', 'Z'}, {'a', 'z'}},
                       of_categories({"L", "N", "Cn"}, kFirstEmoji - 1)};
    all.python.insert(all.python.end(), {{0x1F100, 0x1F10C}, {0x1FBF0, 0x1FBF9}});  // numbers
    all.python.emplace_back(0x20000, 0x3FFFF);
    all.add(CharacterClass::range('_', '_'));
    return all;
  }());
  return word;
}

}  // namespace cria::grammar
