#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "engine/grammar/automata/rules.h"

namespace cria::grammar {

/// Searches a finished string for a schema's `pattern`, with Oniguruma. Where Python and JavaScript
/// differ, as on `\w`, it follows Python. Any thread may use it.
class PatternSearch {
 public:
  /// Charges `rules` for compiling it.
  PatternSearch(std::string_view pattern, Rules& rules);

  /// False if the pattern is too large, or has syntax that is not supported.
  [[nodiscard]] bool is_compiled() const { return compiled_ != nullptr; }
  /// Takes the work from `operations_left`. Nothing if those or the memory run out, or if the
  /// pattern is not compiled.
  [[nodiscard]] std::optional<bool> is_found_in(std::string_view text,
                                                int64_t& operations_left) const;

 private:
  std::shared_ptr<void> compiled_;  // an OnigRegex, or null
  int64_t operations_per_search_ = 0;
};

}  // namespace cria::grammar
