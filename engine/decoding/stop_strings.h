#pragma once

#include <bitset>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace cria {

/// A non-empty string to be found in text that arrives a byte at a time (Knuth-Morris-Pratt).
class StopString {
 public:
  explicit StopString(std::string text);

  [[nodiscard]] int size() const { return static_cast<int>(text_.size()); }

  [[nodiscard]] char front() const { return text_.front(); }

  /// The longest prefix that the text ends with, given that it was `matched` before `byte`.
  [[nodiscard]] int advance(int matched, char byte) const;

 private:
  std::string text_;
  std::vector<int> border_;  // of each prefix: the longest shorter prefix that it ends with
};

/// Passes text on up to the start of the stop string that ends first, holding back whatever might
/// still become one. Stops and text are valid UTF-8, so the pieces are too.
class StopFilter {
 public:
  /// `stops` must outlive the filter.
  explicit StopFilter(std::span<const StopString> stops) : stops_(stops), matched_(stops.size()) {
    for (const StopString& stop : stops) first_bytes_.set(static_cast<unsigned char>(stop.front()));
  }

  /// Appends what is now safe to `out`, and returns whether a stop was found. Unless `armed`, a
  /// stop that ends within `text` is ordinary text.
  bool push(std::string_view text, bool armed, std::string& out);

  /// Appends what was held back.
  void finish(std::string& out);

 private:
  std::span<const StopString> stops_;
  std::vector<int> matched_;
  std::bitset<256> first_bytes_;
  std::string held_;
};

}  // namespace cria
