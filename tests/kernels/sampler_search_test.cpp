// Masks, and the candidates of beam search.

#include <gmock/gmock.h>

#include <tuple>

#include "tests/kernels/sampler_test.h"
#include "tests/support/random.h"

namespace cria::testing {
namespace {

using ::testing::ElementsAre;

/// Gives the last row a mask.
void allow_only(Rows& rows, const std::vector<Token>& tokens) {
  std::vector<uint32_t>& masks = rows.input.masks;
  const size_t words = mask_words(rows.input.vocab_size);
  rows.input.rows.back().mask = static_cast<int>(masks.size() / words);
  masks.resize(masks.size() + words);
  for (const Token token : tokens) masks[masks.size() - words + token / 32] |= 1U << token % 32;
}

/// Makes the last rows one search.
void group_beams(Rows& rows, const std::vector<float>& sums, int candidates) {
  const std::span beams = std::span(rows.input.rows).last(sums.size());
  for (size_t beam = 0; beam < sums.size(); ++beam) {
    beams[beam].mode = SampleMode::beam;
    beams[beam].beam_sum = sums[beam];
  }
  beams.front().beam_rows = static_cast<int>(sums.size());
  beams.front().first_candidate = beams.front().slot * kMaxCandidatesPerBeam;
  beams.front().candidate_count = candidates;
}

std::vector<std::pair<int, Token>> beams_and_tokens(const bench::SamplerOutput& out, int count) {
  std::vector<std::pair<int, Token>> pairs;
  for (const BeamCandidate& candidate : std::span(out.candidates).first(count)) {
    pairs.emplace_back(candidate.beam, candidate.token);
  }
  return pairs;
}

Doubles log_softmax_of(const std::vector<float>& logits) {
  Doubles values = widened(logits);
  double total = 0;
  for (const double logit : values) total += std::exp(logit);
  for (double& value : values) value -= std::log(total);
  return values;
}

using SamplerSearch = SamplerTest;

TEST_P(SamplerSearch, AMaskedRowChoosesAsIfTheOtherTokensWereBanned) {
  constexpr int kSize = 8204;
  Random random(1);
  Rows rows(kSize);
  for (int index = 0; index < 8; ++index) {
    std::vector<float> logits = random.values(kSize, 2);
    std::vector<Token> allowed = random.tokens(index < 4 ? 5 : 4000, kSize);
    if (index == 0) allowed = {kSize - 1};
    const SamplingOptions options{.temperature = index % 2, .top_p = 0.8, .seed = index};
    rows.add(logits, options);
    allow_only(rows, allowed);
    std::vector<float> banned(kSize, -INFINITY);
    for (const Token token : allowed) banned[token] = logits[token];
    rows.add(banned, options);
  }
  rows.add(random.values(kSize, 2), {});
  allow_only(rows, {});

  const bench::SamplerOutput out = run(rows);
  for (int row = 0; row < 16; row += 2) {
    EXPECT_EQ(out.sampled[row].token, out.sampled[row + 1].token);
    EXPECT_EQ(out.cuts[row].top_p, out.cuts[row + 1].top_p);
  }
  EXPECT_EQ(out.sampled.back().token, kNothingAllowed);
}

TEST_P(SamplerSearch, CandidatesEqualFloat64BesideOtherRows) {
  const int size = simulated() ? 20'000 : 128'256;
  Random random(2);
  Rows rows(size);
  rows.input.token_limit = size - 700;
  // The sum negated, the beam, the token and its logprob.
  std::vector<std::vector<std::tuple<double, int, Token, double>>> expected;
  std::vector<size_t> first_rows;
  for (const int beams : {1, 3, 8}) {
    rows.add(random.values(size, 1), {.top_p = 0.9});
    first_rows.push_back(rows.input.rows.size());
    auto& all = expected.emplace_back();
    std::vector<float> sums;
    for (int beam = 0; beam < beams; ++beam) {
      std::vector<float> logits = random.values(size, 1);
      // Leaders are neighbours, so that a strip holds several; the very best is not in the
      // tokenizer.
      const std::vector<Token> leaders = random.tokens(12, 900);
      for (const Token token : leaders)
        logits[token + 3500] = static_cast<float>(random.uniform(6, 10));
      logits[size - 700] = 11;
      const std::vector<Token> history = {leaders[0] + 3500, leaders[1] + 3500, leaders[0] + 3500};
      const SamplingOptions options{.temperature = 0,
                                    .repetition_penalty = 1.5,
                                    .no_repeat_ngram_size = 2,
                                    .logit_bias = {{size - 701, 8 + random.uniform(0, 1)}}};
      rows.add(logits, options, history).logprobs = 0;
      sums.push_back(static_cast<float>(random.uniform(-3, -1)));
      const Doubles raw = log_softmax_of(logits);
      const Doubles adjusted = reference_adjust(raw, options, history, {});
      for (Token token = 0; token < size - 700; ++token) {
        all.emplace_back(-adjusted[token] - sums.back(), beam, token, raw[token]);
      }
    }
    group_beams(rows, sums, 4 * beams);
    std::ranges::partial_sort(all, all.begin() + 4 * beams);
    all.resize(4 * beams);
  }

  const bench::SamplerOutput out = run(rows);
  for (size_t search = 0; search < expected.size(); ++search) {
    const BeamCandidate* got = &out.candidates[first_rows[search] * kMaxCandidatesPerBeam];
    for (const auto& [negated_sum, beam, token, logprob] : expected[search]) {
      EXPECT_EQ(got->beam, beam);
      EXPECT_EQ(got->token, token);
      EXPECT_NEAR(got->sum, -negated_sum, 4e-6);
      EXPECT_NEAR(got++->logprob, logprob, 2e-6);
    }
  }
}

TEST_P(SamplerSearch, TiedCandidatesRankByBeamThenIdAndRunOut) {
  Rows rows(5000);
  for (int beam = 0; beam < 2; ++beam) {
    rows.add(std::vector<float>(5000, 1), {.temperature = 0});
    allow_only(rows, {4999, 7, 8 - beam});
  }
  group_beams(rows, {-1, -1}, 7);
  using Pair = std::pair<int, Token>;
  EXPECT_THAT(beams_and_tokens(run(rows), 7),
              ElementsAre(Pair(0, 7), Pair(0, 8), Pair(0, 4999), Pair(1, 7), Pair(1, 4999),
                          Pair(0, kNothingAllowed), Pair(0, kNothingAllowed)));
}

TEST_P(SamplerSearch, ABeamWithNanIsReportedAndOffersNothing) {
  Rows rows(4);
  rows.add({9, NAN, 0, 0}, {.temperature = 0});
  rows.add({0, 1, 3, 2}, {.temperature = 0});
  group_beams(rows, {0, -5}, 2);
  const bench::SamplerOutput out = run(rows);
  EXPECT_EQ(out.sampled.front().token, kNotANumber);
  EXPECT_THAT(beams_and_tokens(out, 2), ElementsAre(std::pair(1, 2), std::pair(1, 3)));
}

CRIA_ON_BOTH_DEVICES(SamplerSearch);

}  // namespace
}  // namespace cria::testing
