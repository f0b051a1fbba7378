#include "tokenizer/chat/tags.h"

#include <algorithm>
#include <string>

#include "engine/base/utf8.h"

namespace cria::chat {
namespace {

/// The tag or character that starts `text`, which is not empty.
std::string_view first_unit(std::string_view text) {
  return text.substr(0, std::max(tag_size(text), scan_utf8(text).size));
}

}  // namespace

bool has_letter(std::string_view text) {
  return std::ranges::any_of(text, [](char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; });
}

size_t tag_size(std::string_view text) {
  if (!text.starts_with('<') && !text.starts_with('[')) return 0;
  const size_t depth = text.starts_with("<<") ? 2 : 1;
  const std::string closing(depth, text.front() == '<' ? '>' : ']');
  const size_t end = text.substr(0, kMaxTagBytes).find_first_of("<>[]\"' \t\n", depth);
  if (end == std::string_view::npos || !text.substr(end).starts_with(closing)) return 0;
  return has_letter(text.substr(0, end)) ? end + depth : 0;
}

std::string_view common_start(std::string_view first, std::string_view second) {
  size_t size = 0;
  while (size < first.size() && size < second.size()) {
    const std::string_view unit = first_unit(first.substr(size));
    if (unit != first_unit(second.substr(size))) break;
    size += unit.size();
  }
  return first.substr(0, size);
}

Padded::Padded(std::string_view text) {
  before = text.substr(0, text.find_first_not_of(kWhiteSpace));
  text.remove_prefix(before.size());
  core = text.substr(0, text.find_last_not_of(kWhiteSpace) + 1);
  after = text.substr(core.size());
}

}  // namespace cria::chat
