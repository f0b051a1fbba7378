// How often each token is drawn, and what the draw depends on.

#include <gmock/gmock.h>

#include "kernels/race.h"
#include "tests/kernels/sampler_test.h"

namespace cria::testing {
namespace {

using bench::LogitShape;
using bench::make_logits;

/// Pearson's test at a level of about one in a million. Tokens are pooled in order of probability
/// into at most 100 bins that each expect at least 10 draws.
void expect_frequencies(const std::vector<int>& counts, const Doubles& probabilities) {
  const int draws = std::reduce(counts.begin(), counts.end());
  std::vector<int> order(counts.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int token) { return std::pair(probabilities[token], token); });

  std::vector<std::pair<double, double>> bins(1);  // expected, seen
  for (const int token : order) {
    ASSERT_TRUE(probabilities[token] > 0 || counts[token] == 0) << token << " should have been cut";
    if (bins.back().first >= std::max(10, draws / 100)) bins.emplace_back();
    bins.back().first += draws * probabilities[token];
    bins.back().second += counts[token];
  }
  ASSERT_GE(bins.size(), 3U) << "too few bins to test anything";
  double statistic = 0;
  for (const auto& [expected, seen] : bins) statistic += std::pow(seen - expected, 2) / expected;
  // The Wilson-Hilferty approximation of the chi-square quantile.
  const double freedom = static_cast<double>(bins.size()) - 1;
  const double variance = 2 / (9 * freedom);
  EXPECT_LT(statistic, freedom * std::pow(1 - variance + 4.75 * std::sqrt(variance), 3));
}

std::vector<SamplingOptions> strategies() {
  return {{.temperature = 1.3},
          {.temperature = 0.9, .top_p = 0.9},
          {.temperature = 1.5, .top_k = 12, .top_p = 0.95},
          {.temperature = 2, .min_p = 0.3},
          {.temperature = 4, .top_p = 0.8, .min_p = 0.02, .temperature_last = true}};
}

std::vector<float> leader_and_tail(float gap) {
  std::vector<float> logits(262144, -gap);
  logits[100'000] = 0;
  return logits;
}

class SamplerDraw : public SamplerTest {
 protected:
  static void expect_strategies(const std::vector<float>& logits, int draws) {
    for (int index = 0; const SamplingOptions& options : strategies()) {
      SCOPED_TRACE(::testing::Message() << "strategy " << index++ << ", size " << logits.size());
      expect_frequencies(count_draws(logits, options, draws),
                         reference_distribution(widened(logits), options));
    }
  }
};

TEST_P(SamplerDraw, FrequenciesPassChiSquare) {
  expect_strategies(make_logits(LogitShape::flat, 1, 61, 1), simulated() ? 250 : 20'000);
}

TEST_P(SamplerDraw, FrequenciesPassChiSquareAcrossSlices) {
  const std::vector<float> logits =
      make_logits(LogitShape::peaked, 1, simulated() ? 9000 : 49152, 2);
  const SamplingOptions options{.temperature = 1.2, .top_p = 0.9};
  expect_frequencies(count_draws(logits, options, simulated() ? 100 : 5000),
                     reference_distribution(widened(logits), options));
}

TEST_P(SamplerDraw, ReachesATailOfTinyProbabilities) {
  // 262,143 e^-12.5 is 0.98 of the leader's mass. The slow tier goes much further out.
  const int draws = simulated() ? 16 : 400;
  const int tail = draws - count_draws(leader_and_tail(12.5F), {}, draws)[100'000];
  EXPECT_NEAR(tail, 0.494 * draws, 3.5 * std::sqrt(draws / 4));
}

TEST_P(SamplerDraw, NeverDrawsMinusInfinity) {
  EXPECT_EQ(count_draws({0, -INFINITY}, {.temperature = 1e30}, 100)[0], 100);
}

TEST_P(SamplerDraw, AVanishingTemperatureIsGreedy) {
  const std::vector<float> logits = make_logits(LogitShape::flat, 1, 5000, 3);
  Rows rows(5000);
  for (const double temperature : {1e-5, 1e-300, 0.0, -1.0}) {
    rows.add(logits, {.temperature = temperature});
    rows.add(logits, {.temperature = temperature, .top_p = 0.9});
  }
  for (const Sampled& sampled : run(rows).sampled) {
    EXPECT_EQ(sampled.token, std::ranges::max_element(logits) - logits.begin());
  }
}

TEST_P(SamplerDraw, DependsOnSeedChoiceAndPositionButNotOnSlotOrNeighbours) {
  const std::vector<float> logits = make_logits(LogitShape::flat, 1, 5000, 4);
  const SamplingOptions options{.top_p = 0.95, .seed = 42};
  Rows alone(5000);
  alone.add(logits, options);
  const int token = run(alone).sampled.front().token;

  Rows crowd(5000);
  crowd.add(logits, {.top_p = 0.95, .seed = 43});
  crowd.add(logits, {.top_p = 0.95, .seed = 42 + (uint64_t{1} << 32)});
  crowd.add(logits, options).choice = 1;
  crowd.add(logits, options, {7});
  crowd.add(logits, options);
  crowd.add(make_logits(LogitShape::peaked, 1, 5000, 5), {.temperature = 0});
  crowd.add(logits, options);
  const std::vector<Sampled> sampled = run(crowd).sampled;
  for (const int row : {0, 1, 2, 3}) EXPECT_NE(sampled[row].token, token) << row;
  for (const int row : {4, 6}) EXPECT_EQ(sampled[row].token, token) << row;
}

// The documented race, worked out in float64. It ties both back ends to the same tokens.
TEST_P(SamplerDraw, PicksTheEarliestOfTheRace) {
  Rows rows(4500);
  std::vector<Token> expected;
  for (int seed = 0; seed < 16; ++seed) {
    const std::vector<float> logits = make_logits(LogitShape::flat, 1, 4500, seed);
    const SamplingOptions options{.temperature = 0.8, .top_k = seed * 200, .seed = seed};
    const SampleRow& row = rows.add(logits, options, {1, 2, 3});
    Doubles times = reference_distribution(widened(logits), options);
    for (int token = 0; token < std::ssize(times); ++token) {
      const RaceBits bits = race_bits(row, token);
      times[token] =
          -std::log1p(-std::ldexp(token % 2 == 0 ? bits.even : bits.odd, -64)) / times[token];
    }
    expected.push_back(static_cast<Token>(std::ranges::min_element(times) - times.begin()));
  }
  const bench::SamplerOutput out = run(rows);
  EXPECT_EQ(out.slot_tokens, expected);
}

CRIA_ON_BOTH_DEVICES(SamplerDraw);

class SlowSamplerDraw : public SamplerDraw {
 protected:
  void SetUp() override {
    if (!is_set("CRIA_SLOW_TESTS") || simulated()) {
      GTEST_SKIP() << "the slow tier needs CRIA_SLOW_TESTS=1 and real hardware";
    }
    SamplerDraw::SetUp();
  }
};

TEST_P(SlowSamplerDraw, FrequenciesPassChiSquareAtRealSizes) {
  expect_strategies(make_logits(LogitShape::peaked, 1, 128256, 6), 20'000);
  expect_strategies(make_logits(LogitShape::flat, 1, 49152, 7), 20'000);
  expect_strategies(make_logits(LogitShape::peaked, 1, 262144, 8), 5000);
}

TEST_P(SlowSamplerDraw, ReachesAFarTail) {
  // 262,143 e^-20.5 is 32.8 in 100,000, with a standard deviation of 5.7.
  const int tail = 100'000 - count_draws(leader_and_tail(20.5F), {}, 100'000)[100'000];
  RecordProperty("tail_draws", tail);
  EXPECT_NEAR(tail, 32.8, 3.5 * 5.7);
}

CRIA_ON_BOTH_DEVICES(SlowSamplerDraw);

}  // namespace
}  // namespace cria::testing
