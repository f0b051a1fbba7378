#pragma once

// Figures as messages give them.

#include <cstdint>
#include <string>

namespace cria {

/// A size for people: "3.19 GiB", and below one of those "256.6 MiB", "22.5 KiB" or "10 bytes".
std::string readable_bytes(std::uint64_t bytes);

/// A limit for people: "up to 37.7 tokens a second", or "over 1000 ..." if it is none in practice.
std::string readable_speed_limit(double tokens_per_second);

}  // namespace cria
