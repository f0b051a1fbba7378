#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace cria::grammar {

/// What a string's `format` asks.
struct Format {
  /// A regex for the whole string, apart from limits on its length.
  std::string pattern;
  /// Whether it has long runs of letters, which are too costly for a mask to count.
  bool has_words = false;
  /// The limits on lengths, for a string that matches the pattern.
  bool (*fits)(std::string_view text) = [](std::string_view) { return true; };
};

/// Nothing for a format that asks nothing of a string, as an unknown one does.
std::optional<Format> find_format(std::string_view name);

}  // namespace cria::grammar
