#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

namespace cria::grammar {

/// Searches a finished string for a schema's `pattern`, with PCRE2.
class PatternSearch {
 public:
  /// `pattern` is one that `read_regex` takes.
  explicit PatternSearch(std::string_view pattern);

  /// Takes the work from `operations_left`. Nothing if those run out, or PCRE2 cannot read the
  /// pattern.
  [[nodiscard]] std::optional<bool> is_found_in(std::string_view text,
                                                int64_t& operations_left) const;

  [[nodiscard]] size_t compiled_bytes() const;

 private:
  std::shared_ptr<void> code_;
};

}  // namespace cria::grammar
