#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/regex.h"

namespace cria::tokenizer {

/// The stretches of text that merges never cross, in one buffer. None is empty.
class Words {
 public:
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
  std::string buffer_;
  std::vector<size_t> bounds_{0};
};

/// One step of pre-tokenization: adds to `out` the words that `word` becomes.
using PreTokenizer = std::function<void(std::string_view word, Words& out)>;

/// What becomes of a delimiter.
enum class SplitBehavior { removed, isolated, merged_with_previous, merged_with_next, contiguous };

/// The delimiters are the matches of `pattern`, or with `invert` the text between them.
PreTokenizer split_on(Regex pattern, SplitBehavior behavior, bool invert = false);

/// Puts a space before a word that does not start with one.
void prefix_space(std::string_view word, Words& out);

void spell_as_bytes(std::string_view word, Words& out);

/// Runs each step on the words of the one before.
Words pre_tokenize(const std::vector<PreTokenizer>& steps, std::string_view text);

}  // namespace cria::tokenizer
