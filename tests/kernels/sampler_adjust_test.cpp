// Bias, penalties, bans, logprobs and rows that fail.

#include <gmock/gmock.h>

#include "tests/kernels/sampler_test.h"
#include "tests/support/random.h"

namespace cria::testing {
namespace {

using bench::LogitShape;
using bench::make_logits;
using ::testing::ElementsAre;

std::vector<Token> tokens_of(const bench::SamplerOutput& out) {
  std::vector<Token> tokens;
  tokens.reserve(out.sampled.size());
  for (const Sampled& sampled : out.sampled) tokens.push_back(sampled.token);
  return tokens;
}

using SamplerAdjust = SamplerTest;

TEST_P(SamplerAdjust, GreedyTakesTheLowestIdOfATieAndIgnoresTruncation) {
  std::vector<float> logits(9000, -2);
  logits[8999] = logits[4100] = logits[4101] = 3;
  Rows rows(9000);
  rows.add(logits, {.temperature = 0, .top_k = 5, .top_p = 0.1, .min_p = 1});
  logits.assign(9000, -1);
  logits[5] = -0.0F;
  logits[6] = 0;
  rows.add(logits, {.temperature = 0});
  EXPECT_THAT(tokens_of(run(rows)), ElementsAre(4100, 5));
}

TEST_P(SamplerAdjust, RepetitionMultipliesANegativeLogit) {
  Rows rows(2);
  rows.add({-1.0F, -1.1F}, {.temperature = 0, .repetition_penalty = 1.2}, {0});
  rows.add({-1.0F, -1.3F}, {.temperature = 0, .repetition_penalty = 1.2}, {0, 0}, {0});
  EXPECT_THAT(tokens_of(run(rows)), ElementsAre(1, 0));
}

TEST_P(SamplerAdjust, FrequencyAndPresenceCountOnlyTheOutput) {
  Rows rows(2);
  rows.add({1, 0}, {.temperature = 0, .frequency_penalty = 2, .presence_penalty = 2}, {0, 0});
  rows.add({1, 0}, {.temperature = 0, .frequency_penalty = 0.6}, {0}, {0});
  rows.add({1, 0}, {.temperature = 0, .frequency_penalty = 0.6}, {1}, {0, 0});
  rows.add({1, 0}, {.temperature = 0, .presence_penalty = 0.6}, {1}, {0, 0});
  EXPECT_THAT(tokens_of(run(rows)), ElementsAre(0, 0, 1, 0));
}

TEST_P(SamplerAdjust, AWindowHoldsTheLatestTokensOfPromptAndOutput) {
  Rows rows(3);
  for (SamplingOptions options :
       {SamplingOptions{.repetition_penalty = 9}, SamplingOptions{.frequency_penalty = 9},
        SamplingOptions{.presence_penalty = 9}}) {
    options.temperature = 0;
    for (const int window : {1, 2, 3, INT32_MAX}) {
      options.penalty_window = window;
      rows.add({3, 2, -20}, options, {0, 2}, {2});
    }
  }
  // The ban on n-grams has no window.
  rows.add({3, 2, -20}, {.temperature = 0, .no_repeat_ngram_size = 1, .penalty_window = 1}, {0, 2});
  EXPECT_THAT(tokens_of(run(rows)), ElementsAre(0, 0, 1, 1, 0, 0, 1, 1, 0, 0, 1, 1, 1));
}

TEST_P(SamplerAdjust, LongNgramsAreBannedInTextThatNearlyRepeatsThem) {
  Rows rows(4);
  std::vector<Token> expected;
  for (const int n : {2, 17, 300, 1024}) {
    // Runs of zeros, each followed by a likelier token. Only a run of n - 1 bans its token.
    for (const auto& runs : {std::array{n - 2, n - 2, n - 1}, std::array{n - 1, n - 2, n - 2},
                             std::array{n - 1, n + 40, n - 2}, std::array{n - 1, n - 1, n - 1}}) {
      std::vector<Token> prompt;
      for (Token after = 3; const int run : runs) {
        prompt.resize(prompt.size() + run, 0);
        prompt.push_back(after--);
      }
      prompt.resize(prompt.size() + n - 1, 0);
      const std::vector<float> logits{0, 1, 2, 3};
      const SamplingOptions options{.temperature = 0, .no_repeat_ngram_size = n};
      rows.add(logits, options, prompt);
      const Doubles adjusted = reference_adjust(widened(logits), options, prompt, {});
      expected.push_back(std::ranges::max_element(adjusted) - adjusted.begin());
    }
  }
  EXPECT_THAT(expected, ::testing::IsSupersetOf({0, 1, 2, 3}));
  EXPECT_EQ(tokens_of(run(rows)), expected);
}

// The k-th best adjusted logit is read from the cut, so each row checks a different rank.
TEST_P(SamplerAdjust, EqualsFloat64OnRandomRows) {
  constexpr int kSize = 8500;
  Random random(1);
  Rows rows(kSize);
  std::vector<std::pair<Token, double>> expected;
  for (int index = 0; index < (simulated() ? 24 : 300); ++index) {
    std::vector<float> logits = make_logits(LogitShape::flat, 1, kSize, index);
    const std::vector<Token> common = random.tokens(8, kSize);
    const auto text = [&](int length) {
      std::vector<Token> tokens = random.tokens(length, 8);
      for (Token& token : tokens) token = common[token];
      return tokens;
    };
    SamplingOptions options{.top_k = random.between(1, 6),
                            .repetition_penalty = random.uniform(0.8, 1.5),
                            .frequency_penalty = random.uniform(-0.1, 0.1),
                            .presence_penalty = random.uniform(-1, 1),
                            .no_repeat_ngram_size = random.between(0, 5)};
    if (index % 2 == 1) options.penalty_window = random.between(1, index % 4 == 1 ? 12 : 300);
    for (const Token token : common) {
      logits[token] += 9;
      if (random.chance(0.5)) options.logit_bias[token] = random.uniform(-2, 2);
    }
    const std::vector<Token> prompt = text(random.between(1, 300));
    const std::vector<Token> output = text(random.between(0, 40));
    rows.add(logits, options, prompt, output);
    const Doubles adjusted = reference_adjust(widened(logits), options, prompt, output);
    const Token last = reference_kept(adjusted, options).back();
    expected.emplace_back(last, adjusted[last]);
  }
  const std::vector<Cuts> cuts = run(rows).cuts;
  for (size_t index = 0; index < cuts.size(); ++index) {
    EXPECT_EQ(token_of(cuts[index].top_k), expected[index].first) << index;
    EXPECT_NEAR(logit_of(cuts[index].top_k), expected[index].second, 4e-6) << index;
  }
}

TEST_P(SamplerAdjust, NeverChoosesIdsThatTheTokenizerLacksNorEosTooEarly) {
  const std::vector<float> logits = {0, 100, 200, 300, 400, 500};
  for (const bool has_gap : {false, true}) {
    Rows rows(6);
    rows.input.token_limit = 5;
    if (has_gap) rows.input.missing_tokens = {4};
    rows.input.eos_tokens = {2, 3, 4};
    for (const SamplingOptions& options :
         {SamplingOptions{.temperature = 0}, SamplingOptions{}, SamplingOptions{.top_p = 0.9}}) {
      rows.add(logits, options);
      rows.add(logits, options).ban_eos = true;
    }
    const int best = has_gap ? 3 : 4;
    EXPECT_THAT(tokens_of(run(rows)), ElementsAre(best, 1, best, 1, best, 1));
  }
}

TEST_P(SamplerAdjust, LogprobsAreOfTheRawDistribution) {
  constexpr int kSize = 49157;
  std::vector<float> logits = make_logits(LogitShape::peaked, 1, kSize, 2);
  logits[kSize - 1] = logits[40] = logits[9000] = 18;
  Rows rows(kSize);
  rows.input.token_limit = kSize - 3;
  rows.add(logits, {.temperature = 0, .logit_bias = {{7, 100}}}).logprobs = kMaxTopLogprobs;
  rows.add(logits, {.temperature = 3, .top_k = 50}).logprobs = 2;
  SampleRow& scored = rows.add(logits, {});
  scored = {.mode = SampleMode::score, .target = kSize - 2, .logprobs = 0};

  const bench::SamplerOutput out = run(rows);
  const Doubles expected = log_softmax(widened(logits));
  EXPECT_EQ(out.sampled[0].token, 7);
  EXPECT_EQ(out.sampled[2].token, kSize - 2);
  for (const auto& [token, logprob] : out.sampled) EXPECT_NEAR(logprob, expected[token], 3e-6);
  const std::vector<Token> ranked = reference_kept(widened(logits), {.top_k = kMaxTopLogprobs});
  for (const int row : {0, 1}) {
    for (int rank = 0; rank < rows.input.rows[row].logprobs; ++rank) {
      const Sampled& entry = out.top_logprobs[row * kMaxTopLogprobs + rank];
      EXPECT_EQ(entry.token, ranked[rank]);
      EXPECT_NEAR(entry.logprob, expected[ranked[rank]], 3e-6);
    }
  }
}

TEST_P(SamplerAdjust, ABadRowFailsAlone) {
  std::vector<float> good(5000);
  good[3] = 100;
  std::vector<float> with_nan = good;
  with_nan[4999] = -NAN;
  std::vector<float> with_infinity = good;
  with_infinity[17] = INFINITY;
  std::vector<float> one_left(5000, -INFINITY);
  one_left[9] = 0;

  for (const SamplingOptions& options :
       {SamplingOptions{.temperature = 0}, SamplingOptions{.top_k = 9, .top_p = 0.9}}) {
    SamplingOptions banning = options;
    banning.logit_bias = {{9, -HUGE_VAL}, {4999, -HUGE_VAL}};
    Rows rows(5000);
    rows.add(with_nan, options).logprobs = 3;
    rows.add(good, options);
    rows.add(with_infinity, options);
    rows.add(one_left, banning);
    rows.add(with_nan, banning);
    rows.add(one_left, options);
    const bench::SamplerOutput out = run(rows);
    EXPECT_THAT(tokens_of(out),
                ElementsAre(kNotANumber, 3, kNotANumber, kNothingAllowed, kNotANumber, 9));
    EXPECT_THAT(out.slot_tokens, ElementsAre(0, 3, 0, 0, 0, 9));
  }
}

CRIA_ON_BOTH_DEVICES(SamplerAdjust);

}  // namespace
}  // namespace cria::testing
