#include "tokenizer/algorithms/pre_tokenizers.h"

#include <utility>

#include "tokenizer/algorithms/byte_level.h"

namespace cria::tokenizer {
namespace {

/// Whether two neighbouring parts, each a delimiter or not, belong to one word.
bool joins(SplitBehavior behavior, bool left_is_delimiter, bool right_is_delimiter) {
  switch (behavior) {
    case SplitBehavior::merged_with_previous:
      return !left_is_delimiter && right_is_delimiter;
    case SplitBehavior::merged_with_next:
      return left_is_delimiter && !right_is_delimiter;
    case SplitBehavior::contiguous:
      return left_is_delimiter == right_is_delimiter;
    default:
      return false;
  }
}

}  // namespace

PreTokenizer split_on(Regex pattern, SplitBehavior behavior, bool invert) {
  return [pattern = std::move(pattern), behavior, invert](std::string_view word, Words& out) {
    size_t done = 0;
    bool after_delimiter = false;
    const auto take_until = [&](size_t end, bool is_delimiter) {
      if (!joins(behavior, after_delimiter, is_delimiter)) out.end_word();
      if (!is_delimiter || behavior != SplitBehavior::removed) {
        out.buffer() += word.substr(done, end - done);
      } else if (end > done) {
        out.skip();
      }
      done = end;
      after_delimiter = is_delimiter;
    };
    for (const Range& match : pattern.find_all(word)) {
      if (match.begin > done) take_until(match.begin, invert);
      take_until(match.end, !invert);
    }
    if (done < word.size()) take_until(word.size(), invert);
    out.end_word();
  };
}

void prefix_space(std::string_view word, Words& out) {
  if (!word.starts_with(' ')) out.buffer() += ' ';
  out.buffer() += word;
  out.end_word();
}

void spell_as_bytes(std::string_view word, Words& out) {
  append_byte_level(word, out.buffer());
  out.end_word();
}

void Metaspace::operator()(std::string_view word, Words& out) const {
  const bool is_first = out.opens_text() && out.buffer().empty();
  const bool wants_mark = prepend_scheme == PrependScheme::always ||
                          (prepend_scheme == PrependScheme::first && is_first);
  std::string marked;
  if (wants_mark && !word.starts_with(' ') && !word.starts_with(replacement)) marked = replacement;
  append_marking_spaces(word, replacement, marked);
  for (std::string_view rest = marked; !rest.empty();) {
    const std::string_view part = rest.substr(0, split ? rest.find(replacement, 1) : rest.size());
    out.buffer() += part;
    out.end_word();
    rest.remove_prefix(part.size());
  }
}

void append_marking_spaces(std::string_view text, std::string_view mark, std::string& marked) {
  for (const char byte : text) {
    if (byte == ' ') {
      marked += mark;
    } else {
      marked += byte;
    }
  }
}

Words pre_tokenize(const std::vector<PreTokenizer>& pre_tokenizers, std::string_view text,
                   bool opens_text) {
  Words words(opens_text);
  words.buffer() = text;
  words.end_word();
  for (const PreTokenizer& pre_tokenizer : pre_tokenizers) {
    Words next(words.opens_text());
    for (size_t i = 0; i < words.size(); ++i) pre_tokenizer(words[i], next);
    words = std::move(next);
  }
  return words;
}

}  // namespace cria::tokenizer
