#include "tokenizer/chat/jinja/strings.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstring>

#include "engine/base/parsing.h"
#include "tokenizer/unicode.h"

namespace cria::chat {
namespace {

bool is_cased(char32_t character) {
  const auto category = utf8proc_category(static_cast<utf8proc_int32_t>(character));
  return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT;
}

bool starts_word(Case style, char32_t previous) {
  if (style == Case::python_title) return !is_cased(previous);
  return style == Case::jinja_title &&
         (is_space(previous) || std::u32string_view(U"-({[<").find(previous) != std::string::npos);
}

Items split_at_spaces(const Text& text, int64_t most, Side from, Budget& budget) {
  budget.spend(text.size() * Budget::kCharacter);
  std::vector<Range> words;
  for (size_t offset = 0; offset < text.size();) {
    const size_t start = offset;
    if (is_space(next_character(text.view(), offset))) continue;
    if (words.empty() || words.back().end != start) words.push_back({start, offset});
    words.back().end = offset;
    require_room(words.size());
  }
  // As in Python, the rest after the last split keeps the spaces at its far end.
  if (most >= 0 && most < std::ssize(words)) {
    if (from == Side::left) {
      words.resize(most + 1);
      words.back().end = text.size();
    } else {
      words.erase(words.begin(), words.end() - most - 1);
      words.front().begin = 0;
    }
  }
  Items parts;
  for (const Range& word : words) parts.emplace_back(text.slice(word.begin, word.end));
  return parts;
}

}  // namespace

bool is_space(char32_t character) {
  return (character >= 0x1C && character <= 0x1F) || tokenizer::is_white_space(character);
}

std::optional<size_t> index_in(std::string_view text) { return parse_number<uint32_t>(text); }

std::vector<size_t> character_starts(std::string_view text, Budget& budget) {
  budget.spend(text.size() * sizeof(size_t));
  std::vector<size_t> starts;
  starts.reserve(text.size() + 1);
  for (size_t offset = 0; offset < text.size(); ++offset) {
    if (!is_continuation(text[offset])) starts.push_back(offset);
  }
  starts.push_back(text.size());
  return starts;
}

std::vector<size_t> find_all(std::string_view text, std::string_view part, int64_t most, Side from,
                             Budget& budget) {
  std::vector<size_t> found;
  if (part.empty()) {
    found = character_starts(text, budget);
    const int64_t spare = most < 0 ? 0 : std::max<int64_t>(std::ssize(found) - most, 0);
    const auto first = from == Side::left ? found.end() - spare : found.begin();
    found.erase(first, first + spare);
    budget.spend(found.size() * Budget::kOperation);
  } else if (from == Side::right) {
    found = find_all(std::string(text.rbegin(), text.rend()),
                     std::string(part.rbegin(), part.rend()), most, Side::left, budget);
    for (size_t& offset : found) offset = text.size() - offset - part.size();
    std::reverse(found.begin(), found.end());
  } else {
    for (size_t offset = 0; offset < text.size() && std::ssize(found) != most;) {
      // Unlike std::string's search, this one is never quadratic.
      const void* match = memmem(&text[offset], text.size() - offset, part.data(), part.size());
      if (match == nullptr) break;
      budget.spend(Budget::kOperation);
      found.push_back(static_cast<const char*>(match) - text.data());
      offset = found.back() + part.size();
    }
  }
  return found;
}

Range stripped(std::string_view text, Side side, const Value& characters) {
  const bool spaces = characters.is(Value::Kind::none);
  const std::string_view listed = spaces ? "" : characters.text().view();
  std::vector<bool> is_listed;
  for (size_t offset = 0; offset < listed.size();) {
    const char32_t character = next_character(listed, offset);
    if (character >= is_listed.size()) is_listed.resize(character + 1);
    is_listed[character] = true;
  }
  const auto goes = [&](char32_t character) {
    return spaces ? is_space(character) : character < is_listed.size() && is_listed[character];
  };
  Range kept{0, text.size()};
  for (size_t next = 0; side != Side::right && next < kept.end; kept.begin = next) {
    if (!goes(next_character(text, next))) break;
  }
  for (size_t next = kept.end; side != Side::left && next > kept.begin; kept.end = next) {
    if (!goes(previous_character(text, next))) break;
  }
  return kept;
}

Text strip(const Text& text, Side side, const Value& characters) {
  const Range kept = stripped(text.view(), side, characters);
  return text.slice(kept.begin, kept.end);
}

Items split(const Text& text, const Value& separator, int64_t most, Side from, Budget& budget) {
  if (separator.is(Value::Kind::none)) return split_at_spaces(text, most, from, budget);
  const std::string_view part = separator.text().view();
  if (part.empty()) fail("cannot split at an empty string");
  const std::vector<size_t> found = find_all(text.view(), part, most, from, budget);
  require_room(found.size());
  Items parts;
  size_t start = 0;
  for (const size_t offset : found) {
    parts.emplace_back(text.slice(start, offset));
    start = offset + part.size();
  }
  parts.emplace_back(text.slice(start, text.size()));
  return parts;
}

Items split_lines(const Text& text, bool keep_ends, Budget& budget) {
  constexpr std::u32string_view kEnds = U"\n\v\f\r\x1C\x1D\x1E\x85\u2028\u2029";
  budget.spend(text.size() * Budget::kCharacter);
  Items lines;
  size_t start = 0;
  for (size_t offset = 0; offset < text.size();) {
    const size_t end = offset;
    const char32_t character = next_character(text.view(), offset);
    if (kEnds.find(character) == std::string::npos) continue;
    if (text.view().substr(end).starts_with("\r\n")) ++offset;
    budget.spend(Budget::kOperation);
    lines.emplace_back(text.slice(start, keep_ends ? offset : end));
    require_room(lines.size());
    start = offset;
  }
  if (start < text.size()) lines.emplace_back(text.slice(start, text.size()));
  return lines;
}

Text replace(const Text& text, const Text& old, const Text& fresh, int64_t most, Budget& budget) {
  Text result;
  size_t start = 0;
  for (const size_t offset : find_all(text.view(), old.view(), most, Side::left, budget)) {
    result.append(text, start, offset);
    result.append(fresh);
    start = offset + old.size();
  }
  result.append(text, start, text.size());
  return result;
}

Text change_case(const Text& text, Case style, Budget& budget) {
  budget.spend(text.size() * 2 * Budget::kCharacter);
  Text result;
  char32_t previous = 0;
  for (size_t offset = 0; offset < text.size();) {
    const size_t start = offset;
    const char32_t character = next_character(text.view(), offset);
    const bool raised = style == Case::upper || (start == 0 && style != Case::lower) ||
                        starts_word(style, previous);
    const auto code = static_cast<utf8proc_int32_t>(character);
    std::string bytes;
    if (raised && character == U'ß') {
      bytes = {'S', style == Case::upper || style == Case::jinja_title ? 'S' : 's'};
    } else {
      tokenizer::append_utf8(raised ? utf8proc_toupper(code) : utf8proc_tolower(code), bytes);
    }
    result.append(bytes, text.author_at(start));
    previous = character;
  }
  return result;
}

}  // namespace cria::chat
