#pragma once

#include <cstddef>

#include "cria/request.h"

namespace cria::cli {

/// What lines of a batch hold from when they are read until they are written.
struct Load {
  std::size_t lines = 0;
  std::size_t text_bytes = 0;
  std::size_t choices = 0;
  /// For their results, if they all run to their limits.
  std::size_t worst_bytes = 0;

  Load& operator+=(const Load& other);
  Load& operator-=(const Load& other);

  /// Whether another line may be read, for an engine that runs `max_batch` sequences at once.
  [[nodiscard]] bool has_room(int max_batch) const;
};

/// `request` is one that an engine with a context of `max_context` tokens has accepted.
Load load_of(const Request& request, std::size_t text_bytes, int max_context);

}  // namespace cria::cli
