#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <vector>

#include "kernels/shapes.h"

namespace cria {

/// What a back end has room for. Every step must stay within it.
struct Capacity {
  int sequences = 0;  ///< The slots of the batch.
  int step_tokens = 0;
  int logit_rows = 0;
  int pages = 0;
  int context = 0;
  /// How many pages that no request needs may take memory, just to keep cached prefixes.
  int spare_pages = 0;
  /// One for each cache group (see `CacheLayout`). Its pages behind a window of so many keys are
  /// freed. The first group's is 0, for none: its pages also hold the tokens' ids.
  std::vector<int> windows = {0};

  size_t page_bytes = 0;
  size_t weight_bytes = 0;
  size_t working_bytes = 0;

  [[nodiscard]] size_t cache_bytes() const { return pages * page_bytes; }
  [[nodiscard]] int groups() const { return static_cast<int>(windows.size()); }

  /// How many tokens these pages hold when every layer keeps them all.
  [[nodiscard]] int tokens_in(int page_count) const {
    return ceil_div(page_count, groups()) * kPageTokens;
  }

  /// Of a run of `count` pages in a group, the most that a sequence holds at once: the window, a
  /// step, and a page for rounding.
  [[nodiscard]] int most_held(int count, int window) const {
    if (window == 0) return count;
    return std::min(count,
                    ceil_div(window - 1, kPageTokens) + ceil_div(step_tokens, kPageTokens) + 1);
  }

  /// The same over all the groups.
  [[nodiscard]] int64_t most_held(int count) const {
    int64_t sum = 0;
    for (const int window : windows) sum += most_held(count, window);
    return sum;
  }

  /// The longest run of which `copies` fit in `room` pages.
  [[nodiscard]] int longest_run(int64_t room, int copies = 1) const {
    const auto fits = [&](int count) { return copies * most_held(count) <= room; };
    const auto counts = std::views::iota(1, pages + 1);
    return static_cast<int>(std::ranges::partition_point(counts, fits) - counts.begin());
  }
};

}  // namespace cria
