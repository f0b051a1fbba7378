#pragma once

#include <bitset>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/request/stop_strings.h"

namespace cria {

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
  std::vector<int> matched_;      // for each stop, how much of it the text ends with
  std::bitset<256> first_bytes_;  // of the stops
  std::string held_;
};

}  // namespace cria
