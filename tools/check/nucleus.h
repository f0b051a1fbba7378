#pragma once

// Top-k and top-p as the textbook has them, in float64.

#include <algorithm>
#include <cmath>
#include <functional>
#include <span>
#include <vector>

#include "kernels/sampling.h"

namespace cria::check {

/// A sampler's sums are in fewer bits, so it may act as if top-p were this much more or less.
inline constexpr double kTopPSlack = 1e-5;

/// The tokens that are not banned, likeliest first.
inline std::vector<RankKey> rank_tokens(std::span<const float> logits) {
  std::vector<RankKey> keys;
  for (int token = 0; token < std::ssize(logits); ++token) {
    if (logits[token] > -INFINITY) keys.push_back(rank_key(logits[token], token));
  }
  std::ranges::sort(keys, std::greater<>());
  return keys;
}

/// The softmax of those tokens' logits times `scale`.
inline std::vector<double> odds_of(std::span<const RankKey> ranked, double scale) {
  std::vector<double> odds;
  double total = 0;
  for (const RankKey key : ranked) {
    total += odds.emplace_back(std::exp(scale * (double{logit_of(key)} - logit_of(ranked[0]))));
  }
  for (double& one : odds) one /= total;
  return odds;
}

/// How many of them the row's top-k and top-p keep, with `slack` added to the latter.
inline size_t count_kept(std::span<const RankKey> ranked, const SampleRow& row, double slack) {
  if (row.top_k > 0) ranked = ranked.first(std::min<size_t>(row.top_k, ranked.size()));
  if (row.top_p >= 1) return ranked.size();
  const std::vector<double> odds = odds_of(ranked, row.filter_scale);
  size_t kept = 0;
  for (double above = 0; kept < odds.size() && above <= row.top_p + slack;) above += odds[kept++];
  return kept;
}

}  // namespace cria::check
