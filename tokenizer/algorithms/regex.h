#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "tokenizer/tokenizer.h"

namespace cria::tokenizer {

/// A pattern from tokenizer.json, run by Oniguruma, as Hugging Face's `tokenizers` runs it. Any
/// thread may use it.
class Regex {
 public:
  /// Throws `Error` (unsupported) if it does not compile.
  explicit Regex(std::string_view pattern);

  /// Matches `text` itself.
  static Regex literal(std::string_view text);

  /// The successive matches in valid UTF-8. An empty match right after another match is left out.
  /// Throws `Error` if the pattern backtracks out of all proportion to the text.
  [[nodiscard]] std::vector<Range> find_all(std::string_view text) const;

 private:
  std::shared_ptr<void> compiled_;  // an OnigRegex
};

}  // namespace cria::tokenizer
