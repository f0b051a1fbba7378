#pragma once

// Random steps for the attention kernels and their plans.

#include <algorithm>
#include <numeric>
#include <vector>

#include "tests/kernels/kernel_rig.h"
#include "tests/support/random.h"

namespace cria::testing {

struct Lengths {
  int cached;
  int queries;
  int shared = 0;  ///< Of its cached tokens, so many are in the last sequence's pages.
};

/// Adds the sequences, in scattered pages. Returns how many pages the cache needs, one of them
/// spare.
inline int add_sequences(const std::vector<Lengths>& lengths, Random& random,
                         AttentionCase& problem) {
  int tokens = 0;
  int used = 0;
  for (const auto [cached, queries, shared] : lengths) {
    const int parent = shared > 0 ? problem.table_starts.back() : 0;
    problem.sequences.push_back({tokens, queries, cached});
    problem.table_starts.push_back(static_cast<int>(problem.pages.size()));
    tokens += queries;
    for (int index = 0; index < ceil_div(cached + queries, kPageTokens); ++index) {
      problem.pages.push_back(index < shared / kPageTokens ? problem.pages[parent + index]
                                                           : used++);
    }
  }
  std::vector<int32_t> scattered(used);
  std::iota(scattered.begin(), scattered.end(), 1);
  std::ranges::shuffle(scattered, random.engine());
  for (int32_t& page : problem.pages) page = scattered[page];
  return used + 1;
}

/// Prompts, turns, drafts and single tokens, of which many share a start.
inline std::vector<Lengths> random_lengths(Random& random, int count, int longest,
                                           int most_queries) {
  std::vector<Lengths> lengths;
  while (std::ssize(lengths) < count) {
    Lengths next{random.chance(0.15) ? 0 : random.between(0, longest),
                 random.chance(0.5) ? 1 : random.between(2, random.chance(0.6) ? 4 : most_queries)};
    if (!lengths.empty() && random.chance(0.6)) {
      const int parent = lengths.back().cached;
      if (random.chance(0.5)) next.cached = parent + random.between(0, 3);
      next.shared = std::min({next.cached, parent, random.between(0, 2 * longest)});
    }
    lengths.push_back(next);
  }
  return lengths;
}

}  // namespace cria::testing
