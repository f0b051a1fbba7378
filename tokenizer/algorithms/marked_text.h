#pragma once

// Text that remembers which of its bytes a message wrote, however it is cut or normalized.

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "tokenizer/tokenizer.h"

namespace cria::tokenizer {

/// Who wrote a byte. Each is kept from more tokens than the one before.
enum class Mark : char {
  none,     ///< A template or a prompt, which may spell any token.
  trusted,  ///< The assistant or the system prompt, which may spell `<think>` but open no turn.
  plain,    ///< A user or a tool.
};

struct MarkedView {
  std::string_view text;
  std::string_view marks;  // a Mark for each byte of `text`; may be empty if all are none

  [[nodiscard]] MarkedView slice(size_t begin, size_t end) const {
    return {text.substr(begin, end - begin),
            marks.empty() ? marks : marks.substr(begin, end - begin)};
  }
  [[nodiscard]] Mark strictest() const {
    return marks.empty() ? Mark::none : static_cast<Mark>(std::ranges::max(marks));
  }
};

struct MarkedText {
  std::string text;
  std::string marks;

  [[nodiscard]] MarkedView view() const { return {text, marks}; }
};

/// Throws `Error` if a range is not inside a text of `size` bytes.
std::string marks_of(std::span<const Range> plain, std::span<const Range> trusted, size_t size);

/// Copies a text with some stretches replaced. A replacement has the mark of what it replaces.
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
