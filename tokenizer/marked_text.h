#pragma once

// Text that remembers which of its bytes a user wrote, however it is cut or normalized.

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "tokenizer/tokenizer.h"

namespace cria::tokenizer {

struct MarkedView {
  std::string_view text;
  std::string_view marks;  // a byte for each of `text`, 1 if it is a user's; empty if none is

  [[nodiscard]] MarkedView slice(size_t begin, size_t end) const {
    return {text.substr(begin, end - begin),
            marks.empty() ? marks : marks.substr(begin, end - begin)};
  }
  [[nodiscard]] bool has_mark() const { return marks.find('\1') != std::string_view::npos; }
};

struct MarkedText {
  std::string text;
  std::string marks;

  [[nodiscard]] MarkedView view() const { return {text, marks}; }
};

/// Throws std::invalid_argument if a range is not inside a text of `size` bytes.
std::string marks_of(std::span<const Range> ranges, size_t size);

/// Copies a text with some stretches replaced. A replacement is marked if what it replaces was.
class Rewriter {
 public:
  explicit Rewriter(MarkedView source);

  /// Stretches must come in order, and not overlap.
  void replace(Range stretch, std::string_view replacement);

  [[nodiscard]] MarkedText finish();

 private:
  void copy_until(size_t end);

  MarkedView source_;
  size_t done_ = 0;
  MarkedText result_;
};

}  // namespace cria::tokenizer
