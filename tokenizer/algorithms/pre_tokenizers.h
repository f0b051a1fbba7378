#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/algorithms/regex.h"

namespace cria::tokenizer {

/// A text cut into words, which are encoded apart: no merge crosses from one to the next. They
/// share one buffer, and none is empty.
class Words {
 public:
  explicit Words(bool opens_text) : opens_text_(opens_text) {}

  /// Whether the first word is at the very start of the text that is being encoded.
  [[nodiscard]] bool opens_text() const { return opens_text_; }

  /// Notes that some text is left out at this point.
  void skip() { opens_text_ = opens_text_ && !buffer_.empty(); }

  /// Append a word's text here, then call end_word().
  std::string& buffer() { return buffer_; }

  void end_word() {
    if (buffer_.size() > bounds_.back()) bounds_.push_back(buffer_.size());
  }

  [[nodiscard]] size_t size() const { return bounds_.size() - 1; }
  [[nodiscard]] std::string_view operator[](size_t i) const {
    return std::string_view(buffer_).substr(bounds_[i], bounds_[i + 1] - bounds_[i]);
  }

 private:
  bool opens_text_;
  std::string buffer_;
  std::vector<size_t> bounds_{0};
};

/// Cuts or respells one word: adds to `out` the words that `word` becomes.
using PreTokenizer = std::function<void(std::string_view word, Words& out)>;

/// What becomes of a delimiter.
enum class SplitBehavior { removed, isolated, merged_with_previous, merged_with_next, contiguous };

/// The delimiters are the matches of `pattern`, or with `invert` the text between them.
PreTokenizer split_on(Regex pattern, SplitBehavior behavior, bool invert = false);

/// Puts a space before a word that does not start with one.
void prefix_space(std::string_view word, Words& out);

void spell_as_bytes(std::string_view word, Words& out);

/// Which words get a space mark in front: all, the one that opens the text, or none.
enum class PrependScheme { always, first, never };

/// The pre-tokenizer that spells each space as a mark such as ▁, as sentencepiece does.
struct Metaspace {
  std::string replacement;
  PrependScheme prepend_scheme;  // passes over a word that starts with a space or a mark
  bool split;                    // every mark starts a word

  void operator()(std::string_view word, Words& out) const;
};

void append_marking_spaces(std::string_view text, std::string_view mark, std::string& marked);

/// Runs each one on the words of the one before.
Words pre_tokenize(const std::vector<PreTokenizer>& pre_tokenizers, std::string_view text,
                   bool opens_text);

}  // namespace cria::tokenizer
