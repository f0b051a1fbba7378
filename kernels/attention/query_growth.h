#pragma once

#include <cmath>

#include "kernels/shapes.h"

namespace cria {

/// A factor on queries, which keeps attention sharp as the context grows.
struct QueryGrowth {
  float rate = 0;  ///< 0 is none.
  int period = 1;  ///< The factor steps up after each run of so many positions.

  [[nodiscard]] CRIA_HOST_DEVICE float at(int position) const {
    const int steps = 1 + position / period;
    return 1 + rate * logf(static_cast<float>(steps));
  }
};

}  // namespace cria
