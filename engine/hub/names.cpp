#include "engine/hub/names.h"

#include <algorithm>

namespace cria::hub {
namespace {

bool is_word_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

bool is_repository_part(std::string_view part) {
  constexpr std::size_t kMaxLength = 96;
  if (part.empty() || part.size() > kMaxLength) return false;
  // "--" stands for '/' in the cache, so two names could otherwise share a folder.
  if (part.find("--") != part.npos || part.find("..") != part.npos) return false;
  const auto allowed = [](char c) { return is_word_character(c) || c == '-' || c == '.'; };
  return is_word_character(part.front()) && is_word_character(part.back()) &&
         std::ranges::all_of(part, allowed);
}

}  // namespace

bool is_repository_name(std::string_view text) {
  const std::size_t slash = text.find('/');
  if (slash == text.npos) return is_repository_part(text);
  return is_repository_part(text.substr(0, slash)) && is_repository_part(text.substr(slash + 1));
}

bool is_safe_name(std::string_view text) {
  const auto forbidden = [](unsigned char c) { return c < ' ' || c == '/' || c == '\\'; };
  return !text.empty() && text != "." && text != ".." && std::ranges::none_of(text, forbidden);
}

bool is_safe_path(std::string_view text) {
  for (std::size_t slash = text.find('/'); slash != text.npos; slash = text.find('/')) {
    if (!is_safe_name(text.substr(0, slash))) return false;
    text.remove_prefix(slash + 1);
  }
  return is_safe_name(text);
}

bool is_hex(std::string_view text, std::size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == text.npos;
}

std::string_view trim(std::string_view text, std::string_view characters) {
  const std::size_t first = text.find_first_not_of(characters);
  if (first == text.npos) return {};
  return text.substr(first, text.find_last_not_of(characters) - first + 1);
}

}  // namespace cria::hub
