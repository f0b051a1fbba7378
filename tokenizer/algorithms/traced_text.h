#pragma once

// Text that remembers who wrote each of its bytes, however it is cut or normalized. That decides
// which added tokens it may give, so that a chat's messages cannot forge the markers of turns.

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "tokenizer/tokenizer.h"

namespace cria::tokenizer {

/// Who wrote a byte, from the least restricted to the most.
enum class Origin : char {
  prompt,   ///< A plain prompt or a chat template, which may spell any token.
  trusted,  ///< The assistant or the system prompt, which may spell `<think>` but open no turn.
  plain,    ///< A user or a tool, which may spell no added token.
};

struct TracedView {
  std::string_view text;
  std::string_view origins;  // an Origin for each byte; may be empty if all are `prompt`

  [[nodiscard]] TracedView slice(size_t begin, size_t end) const {
    return {text.substr(begin, end - begin),
            origins.empty() ? origins : origins.substr(begin, end - begin)};
  }
  [[nodiscard]] Origin strictest() const {
    return origins.empty() ? Origin::prompt : static_cast<Origin>(std::ranges::max(origins));
  }
};

struct TracedText {
  std::string text;
  std::string origins;

  [[nodiscard]] TracedView view() const { return {text, origins}; }
};

/// An Origin for each byte. Throws `Error` if a range is not inside a text of `size` bytes.
std::string origins_of(std::span<const Range> plain, std::span<const Range> trusted, size_t size);

/// Copies a text with some ranges replaced. A replacement has the origin of what it replaces.
class Rewriter {
 public:
  explicit Rewriter(TracedView source);

  /// Ranges must come in order, and not overlap.
  void replace(Range range, std::string_view replacement);

  [[nodiscard]] TracedText finish();

 private:
  void copy_until(size_t end);

  TracedView source_;
  size_t done_ = 0;
  TracedText result_;
};

}  // namespace cria::tokenizer
