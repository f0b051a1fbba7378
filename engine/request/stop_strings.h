#pragma once

#include <string>
#include <vector>

namespace cria {

/// A non-empty string to be found in text that arrives a byte at a time (Knuth-Morris-Pratt).
class StopString {
 public:
  explicit StopString(std::string text);

  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] int size() const { return static_cast<int>(text_.size()); }

  /// The memory that it holds.
  [[nodiscard]] size_t bytes() const { return text_.size() + border_.size() * sizeof(int); }

  [[nodiscard]] char front() const { return text_.front(); }

  /// The longest prefix that the text ends with, given that it was `matched` before `byte`.
  [[nodiscard]] int advance(int matched, char byte) const;

 private:
  std::string text_;
  std::vector<int> border_;  // of each prefix: the longest shorter prefix that it ends with
};

}  // namespace cria
