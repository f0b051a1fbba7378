#pragma once

// Python's operations on strings. Offsets count bytes, and always fall between characters.

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "tokenizer/chat/jinja/value.h"

namespace cria::chat {

enum class Side { left, right, both };

enum class Case {
  lower,
  upper,
  capitalized,
  python_title,  ///< A word starts after anything but a letter.
  jinja_title,   ///< A word starts after a space, a hyphen or an opening bracket.
};

bool is_space(char32_t character);

/// The number, if `text` is digits alone.
std::optional<size_t> index_in(std::string_view text);

/// The offset of each character, then the size.
std::vector<size_t> character_starts(std::string_view text, Budget& budget);

/// Up to `most` matches that do not overlap, found from one side and listed from the left.
/// A negative `most` is all of them.
std::vector<size_t> find_all(std::string_view text, std::string_view part, int64_t most, Side from,
                             Budget& budget);

/// What is left of `text` without `characters`, or without white space if that is none.
Range stripped(std::string_view text, Side side, const Value& characters = Value::none());
Text strip(const Text& text, Side side, const Value& characters);

/// A `separator` of none is any run of white space.
Items split(const Text& text, const Value& separator, int64_t most, Side from, Budget& budget);
Items split_lines(const Text& text, bool keep_ends, Budget& budget);
Text replace(const Text& text, const Text& old, const Text& fresh, int64_t most, Budget& budget);
Text change_case(const Text& text, Case style, Budget& budget);

}  // namespace cria::chat
