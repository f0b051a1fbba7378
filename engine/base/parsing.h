#pragma once

// Steps in reading names and numbers from text. No locale affects them.

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>

namespace cria {

/// Nothing unless the whole of `text` is a decimal number that a `T` can hold.
template <class T>
std::optional<T> parse_number(std::string_view text) {
  T number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

/// Takes from `text` what comes before its first `separator`, and drops that separator.
inline std::string_view take_field(std::string_view& text, char separator) {
  const std::string_view field = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(field.size() + 1, text.size()));
  return field;
}

/// Changes only ASCII's letters.
inline std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

}  // namespace cria
