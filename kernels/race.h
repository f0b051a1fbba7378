#pragma once

// The draw is an exponential race: every kept token gets an Exp(1) time divided by its
// probability, and the earliest wins, with exactly that probability. The times depend only on
// (seed, choice, position, token), so a draw needs no ordering of the tokens and no sum. In
// logarithms, this is the Gumbel-max trick.

#include <cmath>
#include <cstdint>

#include "kernels/sampling.h"

namespace cria {

struct PhiloxWords {
  uint32_t x, y, z, w;
};

/// Philox4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"). Written out so
/// that the CPU back end, which builds without CUDA's headers, draws the same bits.
CRIA_HOST_DEVICE inline PhiloxWords philox(PhiloxWords counter, uint64_t key) {
  auto key_low = static_cast<uint32_t>(key);
  auto key_high = static_cast<uint32_t>(key >> 32);
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * counter.x;
    const uint64_t second = uint64_t{0xCD9E8D57} * counter.z;
    counter = {
        static_cast<uint32_t>(second >> 32) ^ counter.y ^ key_low, static_cast<uint32_t>(second),
        static_cast<uint32_t>(first >> 32) ^ counter.w ^ key_high, static_cast<uint32_t>(first)};
    key_low += 0x9E3779B9;
    key_high += 0xBB67AE85;
  }
  return counter;
}

/// Tokens 2i and 2i + 1 share the output of one Philox call, 64 bits each.
struct RaceBits {
  uint64_t even, odd;
};

CRIA_HOST_DEVICE inline RaceBits race_bits(const SampleRow& row, int token) {
  const PhiloxWords words =
      philox({static_cast<uint32_t>(token / 2), static_cast<uint32_t>(row.length),
              static_cast<uint32_t>(row.choice), 0},
             row.seed);
  return {uint64_t{words.x} << 32 | words.y, uint64_t{words.z} << 32 | words.w};
}

/// The highest key wins. `gap` is the token's log-probability less the likeliest token's.
CRIA_HOST_DEVICE inline RankKey race_key(float gap, uint64_t bits, int token) {
  // Strictly inside (0, 1), and dense near 0, which is where an unlikely token wins.
  const float uniform = fminf(static_cast<float>(bits | 1) * 0x1p-64F, 0x1.fffffep-1F);
  return rank_key(gap - logf(-log1pf(-uniform)), token);
}

}  // namespace cria
