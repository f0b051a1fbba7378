#include "kernels/cpu/sampler/sampler.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <functional>
#include <span>

#include "kernels/cpu/sampler/adjust.h"
#include "kernels/cpu/sampler/beams.h"
#include "kernels/cpu/sampler/top.h"
#include "kernels/cpu/softmax.h"
#include "kernels/race.h"

namespace cria::cpu {
namespace {

/// One thread's working space; each array is as long as the vocabulary.
struct Scratch {
  static constexpr size_t kBytesPerToken = sizeof(RankKey) + sizeof(float) + sizeof(int32_t);

  Scratch(std::byte* bytes, int size)
      : keys(reinterpret_cast<RankKey*>(bytes)),
        masses(reinterpret_cast<float*>(keys + size)),
        counts(reinterpret_cast<int32_t*>(masses + size)) {}

  RankKey* keys;
  float* masses;
  int32_t* counts;
};

/// Moves the tokens with at most `budget` of mass ranked above them to the front, by halving.
std::span<RankKey> select_nucleus(std::span<RankKey> keys, const float* masses, double budget) {
  size_t first = 0;  // is kept, and so is all before it
  size_t end = keys.size();
  double above = 0;
  while (end - first > 1) {
    const size_t middle = (first + end) / 2;
    std::nth_element(keys.begin() + first, keys.begin() + middle, keys.begin() + end,
                     std::greater<>());
    double above_middle = above;
    for (size_t i = first; i < middle; ++i) above_middle += masses[token_of(keys[i])];
    if (above_middle <= budget) {
      first = middle;
      above = above_middle;
    } else {
      end = middle;
    }
  }
  return keys.first(end);
}

std::span<RankKey> keys_at_least(Logits logits, float floor, RankKey* keys) {
  size_t count = 0;
  for_each_at_least(logits, floor,
                    [&](int token) { keys[count++] = rank_key(logits[token], token); });
  return {keys, count};
}

/// A logit below which a token has under e^`log_share` of the likeliest token's probability, with
/// room for rounding.
float floor_for(double log_share, float peak, float scale) {
  const double floor = peak + (log_share - 1) / scale;
  return std::nextafter(static_cast<float>(std::max<double>(floor, -FLT_MAX)), -FLT_MAX);
}

/// The tokens that top-k and top-p keep, less some that min-p is sure to cut.
std::span<RankKey> truncate(Logits logits, const SampleRow& row, float peak, const Scratch& scratch,
                            Cuts& cuts) {
  if (!row.truncates()) {
    return keys_at_least(logits, floor_for(row.log_min_p, peak, row.filter_scale), scratch.keys);
  }
  std::span<RankKey> kept;
  double total = 0;
  if (row.top_k > 0) {
    kept = select_top(logits, row.top_k, -FLT_MAX, scratch.keys);
    cuts.top_k = cuts.top_p = std::ranges::min(kept);
    if (row.top_p >= 1) return kept;
    for (const RankKey key : kept) {
      total += scratch.masses[token_of(key)] = std::exp((logit_of(key) - peak) * row.filter_scale);
    }
  } else {
    // Of V tokens, those with under 1/V of the mass that top-p drops cannot be in the nucleus.
    total = exponentiate(logits, peak, row.filter_scale, scratch.masses);
    const double least = (1 - row.top_p) * total / static_cast<double>(logits.size());
    kept = keys_at_least(logits, floor_for(std::log(least), peak, row.filter_scale), scratch.keys);
  }
  kept = select_nucleus(kept, scratch.masses, row.top_p * total);
  cuts.top_p = std::ranges::min(kept);
  return kept;
}

int draw(std::span<const RankKey> kept, const SampleRow& row, float peak) {
  RankKey winner = rank_key(-INFINITY, kMaxVocabulary - 1);
  RaceBits pair_bits{};
  int pair = -1;
  for (const RankKey key : kept) {
    if (!passes_min_p(row, logit_of(key), peak)) continue;
    const int token = token_of(key);
    if (token / 2 != pair) pair_bits = race_bits(row, token);
    pair = token / 2;
    const uint64_t bits = token % 2 == 0 ? pair_bits.even : pair_bits.odd;
    const float gap = (logit_of(key) - peak) * row.draw_scale;
    // `race_key` adds under ln 2 times (leading zeros + 1) to the gap. Most tokens cannot win even
    // so, and are spared its logarithms.
    const auto most_noise = 0.7F * static_cast<float>(std::countl_zero(bits) + 1);
    if (gap + most_noise >= logit_of(winner)) winner = std::max(winner, race_key(gap, bits, token));
  }
  return token_of(winner);
}

int choose(const SampleBatch& batch, int index, float raw_peak, const Scratch& scratch) {
  const SampleRow& row = batch.rows[index];
  const Vocabulary& vocabulary = batch.vocabulary;
  Logits logits(batch.logits + index * batch.stride, vocabulary.limit);
  const bool adjusted = vocabulary.adjusts(row);
  if (adjusted) {
    float* copy = batch.adjusted + index * batch.stride;
    std::copy_n(logits.data(), vocabulary.size, copy);
    adjust_logits(batch, row, copy, scratch.counts);
    logits = {copy, logits.size()};
  }
  const float peak = adjusted || vocabulary.limit < vocabulary.size ? largest(logits) : raw_peak;
  if (std::isnan(peak)) return kNotANumber;
  if (peak == -INFINITY) return kNothingAllowed;
  if (row.mode == SampleMode::greedy) return find_at_least(logits, 0, peak);
  return draw(truncate(logits, row, peak, scratch, batch.cuts[index]), row, peak);
}

void sample_row(const SampleBatch& batch, int index, const Scratch& scratch) {
  const SampleRow& row = batch.rows[index];
  if (row.mode == SampleMode::skip) return;
  const Logits raw(batch.logits + index * batch.stride, batch.vocabulary.size);
  const float peak = largest(raw);

  batch.cuts[index] = {};
  int token = kNotANumber;
  if (!std::isnan(peak)) token = row.chooses() ? choose(batch, index, peak, scratch) : row.target;
  batch.keep_choice(row, token);
  batch.sampled[index] = {token, 0};
  const bool is_beam = row.mode == SampleMode::beam;
  if (token < 0 || (row.logprobs < 0 && !is_beam)) return;

  const auto log_sum = static_cast<float>(std::log(exponentiate(raw, peak, 1, scratch.masses)));
  const LogSoftmax logprob_of = batch.log_softmaxes[index] = {peak, log_sum};
  batch.sampled[index].logprob = logprob_of(raw[token]);
  if (is_beam) sum_beam(batch, index, scratch.counts);
  if (row.logprobs <= 0) return;
  const std::span<RankKey> top = select_top(raw, row.logprobs, -INFINITY, scratch.keys);
  std::ranges::sort(top, std::greater<>());
  std::ranges::transform(top, batch.top_logprobs + index * kMaxTopLogprobs, [&](RankKey key) {
    return Sampled{token_of(key), logprob_of(logit_of(key))};
  });
}

}  // namespace

void sample(ThreadPool& pool, const SampleBatch& batch) {
  const int size = batch.vocabulary.size;
  pool.run(batch.row_count, Scratch::kBytesPerToken * size,
           [&](int index, std::byte* bytes) { sample_row(batch, index, Scratch(bytes, size)); });
  select_candidates(pool, batch);
}

}  // namespace cria::cpu
