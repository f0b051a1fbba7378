#include "tools/bench/estimates.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace cria::bench {
namespace {

TEST(TrimmedMean, IsStudentsIntervalWhenNothingIsTrimmed) {
  const Estimate estimate = trimmed_mean({1, 2, 3});
  EXPECT_DOUBLE_EQ(estimate.value, 2);
  EXPECT_NEAR(estimate.margin, 4.303 / std::sqrt(3), 1e-9);
}

// Cauchy noise has no mean at all: one value can outweigh all the others.
TEST(TrimmedMean, ItsIntervalHoldsTheTruthNineteenTimesInTwentyUnderWildNoise) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test should repeat
  std::cauchy_distribution<double> noisy(3, 1);
  constexpr int kTrials = 1000;
  int held = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    std::vector<double> values(200);
    for (double& value : values) value = noisy(random);
    const Estimate estimate = trimmed_mean(values);
    ASSERT_LT(estimate.margin, 0.5);
    if (std::abs(estimate.value - 3) <= estimate.margin) ++held;
  }
  EXPECT_NEAR(held, 0.95 * kTrials, 25);
}

}  // namespace
}  // namespace cria::bench
