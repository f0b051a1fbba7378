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
  /// `stops` must outlive the filter. One that `keeps_stop` passes text on up to that stop's end.
  explicit StopFilter(std::span<const StopString> stops, bool keeps_stop = false)
      : stops_(stops), keeps_stop_(keeps_stop), matched_(stops.size()) {
    for (const StopString& stop : stops) first_bytes_.set(static_cast<unsigned char>(stop.front()));
  }

  /// Appends what is now safe to `out`, and returns the stop that was found, or null. Unless
  /// `armed`, a stop that ends within `text` is ordinary text.
  const StopString* push(std::string_view text, bool armed, std::string& out);

  /// Appends what was held back.
  void finish(std::string& out);

 private:
  std::span<const StopString> stops_;
  bool keeps_stop_;
  std::vector<int> matched_;      // for each stop, how much of it the text ends with
  std::bitset<256> first_bytes_;  // of the stops
  std::string held_;
};

}  // namespace cria
