#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <vector>

namespace cria::tokenizer {

/// A pattern from tokenizer.json, compiled by PCRE2. Any thread may use it.
class Regex {
 public:
  struct Match {
    size_t begin;
    size_t end;
  };

  /// `pattern` is in Oniguruma's syntax. Throws `Error`.
  explicit Regex(std::string_view pattern);

  /// Matches `text` itself.
  static Regex literal(std::string_view text);

  /// The successive matches in valid UTF-8. An empty match right after another match is left out.
  /// Throws `Error` if the pattern backtracks out of all proportion to the text.
  [[nodiscard]] std::vector<Match> find_all(std::string_view text) const;

 private:
  struct Code;
  std::shared_ptr<const Code> code_;
};

}  // namespace cria::tokenizer
