// Which tokens top-k and top-p keep.

#include <gmock/gmock.h>

#include "tests/kernels/sampler_test.h"
#include "tests/support/random.h"

namespace cria::testing {
namespace {

using bench::LogitShape;
using bench::make_logits;
using ::testing::ElementsAre;

/// In order of id.
std::vector<Token> kept_by(const Cuts& cuts, const std::vector<float>& logits) {
  std::vector<Token> kept;
  for (int token = 0; token < std::ssize(logits); ++token) {
    if (logits[token] > -INFINITY && rank_key(logits[token], token) >= cuts.top_p) {
      kept.push_back(token);
    }
  }
  return kept;
}

std::vector<Token> sorted(std::vector<Token> tokens) {
  std::ranges::sort(tokens);
  return tokens;
}

/// Masses are fp32, so a token whose mass above is within a millionth of p may go either way.
void expect_reference_set(const Cuts& cuts, const std::vector<float>& logits,
                          SamplingOptions options) {
  const std::vector<Token> kept = kept_by(cuts, logits);
  if (kept == sorted(reference_kept(widened(logits), options))) return;
  ASSERT_TRUE(options.top_p.has_value());
  const double p = *options.top_p;
  options.top_p = p - 1e-6;
  EXPECT_TRUE(std::ranges::includes(kept, sorted(reference_kept(widened(logits), options))));
  options.top_p = p + 1e-6;
  EXPECT_TRUE(std::ranges::includes(sorted(reference_kept(widened(logits), options)), kept));
}

struct Case {
  std::vector<float> logits;
  SamplingOptions options;
};

Case random_case(Random& random, int size) {
  const LogitShape shape = random.chance(0.5) ? LogitShape::peaked : LogitShape::flat;
  Case made{make_logits(shape, 1, size, random.between(0, 1 << 30))};
  const bool ties = random.chance(0.25);
  const bool bans = random.chance(0.25);
  for (float& logit : std::span(made.logits).subspan(1)) {
    if (ties) logit = std::round(2 * logit) / 2;
    if (bans && random.chance(0.3)) logit = -INFINITY;
  }
  made.options.temperature = std::exp(random.uniform(-3, 4));
  made.options.temperature_last = random.chance(0.2);
  const int filters = random.between(1, 3);
  if (filters != 1) made.options.top_k = static_cast<int>(std::pow(size, random.uniform(0, 1)));
  if (filters != 2) made.options.top_p = random.chance(0.2) ? 0.999 : random.uniform(0.01, 0.99);
  return made;
}

class SamplerCut : public SamplerTest {
 protected:
  static std::vector<Token> kept(const std::vector<float>& logits, const SamplingOptions& options) {
    Rows rows(static_cast<int>(logits.size()));
    rows.add(logits, options);
    return kept_by(run(rows).cuts.front(), logits);
  }

  static void expect_reference_sets(int size, int count) {
    Random random(size);
    Rows rows(size);
    std::vector<Case> cases;
    for (int row = 0; row < count; ++row) {
      const Case& made = cases.emplace_back(random_case(random, size));
      rows.add(made.logits, made.options);
    }
    const bench::SamplerOutput out = run(rows);
    for (int row = 0; row < count; ++row) {
      SCOPED_TRACE(::testing::Message() << "row " << row << " of size " << size);
      const auto& [logits, options] = cases[row];
      expect_reference_set(out.cuts[row], logits, options);
      const int token = out.sampled[row].token;
      EXPECT_GE(rank_key(logits.at(token), token), out.cuts[row].top_p);
    }
  }
};

TEST_P(SamplerCut, KeepsWhatFloat64KeepsOnRandomRows) {
  for (const int size : {2, 37, 4097, 9001}) {
    expect_reference_sets(size, simulated() ? 24 : 200);
  }
}

TEST_P(SamplerCut, KeepsWhatFloat64KeepsAtRealSizes) {
  for (const int size : {49152, 128256, 262144}) {
    expect_reference_sets(size, simulated() ? 4 : 24);
  }
}

TEST_P(SamplerCut, AgreesWithTheFullSort) {
  // Few rows and many take different CUB sorts.
  for (const int count : {2, 8}) {
    Random random(count);
    Rows rows(6001);
    for (int row = 0; row < count; ++row) {
      Case made = random_case(random, rows.input.vocab_size);
      if (!on_cuda()) made.options = {.temperature = made.options.temperature, .top_p = 0.8};
      rows.add(made.logits, made.options);
    }
    const auto rig = rig_for(rows);
    const bench::SamplerOutput selected = rig->run(bench::SamplerMethod::select);
    const bench::SamplerOutput full = rig->run(bench::SamplerMethod::full_sort);
    for (int row = 0; row < count; ++row) {
      const float* first = &rows.input.logits[row * rows.input.vocab_size];
      const std::vector<float> logits(first, first + rows.input.vocab_size);
      EXPECT_EQ(kept_by(selected.cuts[row], logits), kept_by(full.cuts[row], logits));
      if (on_cuda()) {
        EXPECT_EQ(selected.sampled[row].token, full.sampled[row].token);
      }
    }
  }
}

TEST_P(SamplerCut, TopKKeepsExactlyKOfATie) {
  EXPECT_THAT(kept(logs_of({0.4F, 0.3F, 0.3F}), {.top_k = 2}), ElementsAre(0, 1));
}

TEST_P(SamplerCut, TopPRenormalisesOverWhatTopKLeft) {
  const std::vector<float> logits =
      logs_of({0.35F, 0.25F, 0.20F, 0.05F, 0.03F, 0.03F, 0.03F, 0.03F, 0.03F});
  EXPECT_THAT(kept(logits, {.top_k = 4, .top_p = 0.82}), ElementsAre(0, 1, 2));
  EXPECT_THAT(kept(logits, {.top_p = 0.82}), ElementsAre(0, 1, 2, 3));
}

TEST_P(SamplerCut, EqualLogitsKeepTheLowestIdsUpToMassP) {
  // Token i has i / size above it, so it stays while i <= size / 2.
  for (const int size : {4, 1001, 262144}) {
    std::vector<Token> expected(size / 2 + 1);
    std::iota(expected.begin(), expected.end(), 0);
    EXPECT_EQ(kept(std::vector<float>(size, 1.5F), {.top_p = 0.5}), expected) << size;
  }
}

TEST_P(SamplerCut, AlwaysKeepsTheBest) {
  EXPECT_THAT(kept({0, 1, 0.5F}, {.top_p = 1e-30}), ElementsAre(1));
  EXPECT_THAT(kept({0, 1, 0.5F}, {.top_k = 1}), ElementsAre(1));
}

TEST_P(SamplerCut, TopKReachesTokensOfNoMassButNotBannedOnes) {
  std::vector<float> logits(9000);
  for (size_t token = 1; token < logits.size(); ++token) {
    logits[token] = token % 3 == 0 ? -INFINITY : -100.0F * static_cast<float>(token);
  }
  for (const int k : {3, 5000, 8000}) {
    EXPECT_EQ(kept(logits, {.top_k = k}), sorted(reference_kept(widened(logits), {.top_k = k})));
  }
}

CRIA_ON_BOTH_DEVICES(SamplerCut);

}  // namespace
}  // namespace cria::testing
