#pragma once

// Compares the speeds of two ways of sampling. They take turns a step at a time on the same
// sequences, so whatever slows the machine for longer than two steps slows both alike.

#include <functional>
#include <string>

#include "tools/bench/clock.h"
#include "tools/bench/step_rig.h"

namespace cria::bench {

inline constexpr SampleRow kGreedyRow{.mode = SampleMode::greedy};

SampleRow nucleus_row(double temperature, double top_p);

struct Comparison {
  int pairs = 0;  ///< Of steps, one of each way.
  // Tokens a second in a typical step, rounded to five digits so that they print exactly.
  double greedy_rate = 0;
  double other_rate = 0;
  // The 95% confidence interval of the ratio.
  double low = 0;
  double high = 0;

  [[nodiscard]] double ratio() const { return other_rate / greedy_rate; }
};

struct PairingLimits {
  Budget time;
  int64_t pairs = INT32_MAX;
};

/// Runs until either limit is reached, but for two pairs at least, and tells `on_pair` how many are
/// done. The rig must hold the prompts.
Comparison compare_with_greedy(StepRig& rig, const Decoding& decoding, const SampleRow& other,
                               const PairingLimits& limits,
                               const std::function<void(int pairs)>& on_pair = {});

/// Such as "costs 1.2% of greedy's speed (95% interval 0.9% to 1.5%)", to follow the way's name.
std::string describe_cost(const Comparison& comparison);

}  // namespace cria::bench
