#pragma once

// What the readers of config.json share.

#include <fmt/format.h>

#include <optional>
#include <string>

#include "engine/base/json_object.h"

namespace cria {

inline constexpr int kMaxContext = 1 << 24;

inline constexpr const char* kFullLayer = "full_attention";
inline constexpr const char* kSlidingLayer = "sliding_attention";

inline int read_size(const JsonObject& json, const std::string& key, int most,
                     std::optional<int> fallback = std::nullopt) {
  const int value = fallback ? json.find<int>(key).value_or(*fallback) : json.require<int>(key);
  if (value < 1 || value > most) {
    json.fail(fmt::format("{} must be from 1 to {}, got {}", key, most, value));
  }
  return value;
}

inline double read_positive(const JsonObject& json, const std::string& key,
                            std::optional<double> fallback = std::nullopt) {
  const double value =
      fallback ? json.find<double>(key).value_or(*fallback) : json.require<double>(key);
  if (value <= 0) json.fail(fmt::format("{} must be above 0, got {}", key, value));
  return value;
}

}  // namespace cria
