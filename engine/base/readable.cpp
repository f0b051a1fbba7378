#include "engine/base/readable.h"

#include <fmt/format.h>

namespace cria {

std::string readable_bytes(std::uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} byte{}", bytes, bytes == 1 ? "" : "s");
  // From here, one decimal place rounds to 1024.
  constexpr double kNextUnit = 1023.95;
  const double kibibytes = static_cast<double>(bytes) / 1024;
  if (kibibytes < kNextUnit) return fmt::format("{:.1f} KiB", kibibytes);
  const double mebibytes = kibibytes / 1024;
  if (mebibytes < kNextUnit) return fmt::format("{:.1f} MiB", mebibytes);
  return fmt::format("{:.2f} GiB", mebibytes / 1024);
}

std::string readable_speed_limit(double tokens_per_second) {
  if (tokens_per_second > 1000) return "over 1000 tokens a second";
  return fmt::format("up to {:.1f} tokens a second", tokens_per_second);
}

}  // namespace cria
