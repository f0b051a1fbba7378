#pragma once

#include <cstddef>

namespace cria {

/// Asks the processor to bring these bytes into its cache. They need not be valid memory.
inline void prefetch(const void* address, size_t bytes) {
  constexpr size_t kLineBytes = 64;
  for (size_t offset = 0; offset < bytes; offset += kLineBytes) {
    __builtin_prefetch(static_cast<const char*>(address) + offset);
  }
}

}  // namespace cria
