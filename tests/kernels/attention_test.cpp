#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "kernels/attention/layer_cache.h"
#include "tests/kernels/attention_cases.h"
#include "tests/kernels/kernel_test.h"
#include "tests/support/reference_model.h"

namespace cria::testing {
namespace {

/// One token's keys or values. In 8 bits each run of 32 is whole multiples of a power of 2, up to
/// 127, which the cache holds exactly.
std::vector<float> random_token(const AttentionCase& problem, Random& random, float deviation) {
  std::vector<float> values = random.values(problem.shape.kv_width(), deviation);
  const int head_dim = problem.shape.head_dim;
  for (size_t first = 0; problem.eight_bit && first < values.size();) {
    const std::span run =
        std::span(values).subspan(first, std::min<size_t>(32, head_dim - first % head_dim));
    const float step = deviation / (random.chance(0.5) ? 32.0F : 64.0F);
    for (float& value : run) value = std::clamp(std::round(value / step), -127.0F, 127.0F) * step;
    run[random.between(0, static_cast<int>(run.size()) - 1)] =
        (random.chance(0.5) ? 127 : -127) * step;
    first += run.size();
  }
  return values;
}

/// Every cache index that no query sees holds NaN.
AttentionCase random_case(AttentionCase problem, const std::vector<Lengths>& lengths,
                          uint32_t seed) {
  Random random(seed);
  const HeadShape& shape = problem.shape;
  if (problem.scale == 0) problem.scale = 1 / std::sqrt(shape.head_dim);
  const size_t pages = add_sequences(lengths, random, problem);
  const SequenceSpan& last = problem.sequences.back();
  problem.queries =
      random.values(static_cast<size_t>(last.first_token + last.token_count) * shape.q_width(), 2);
  problem.keys.assign(pages * kPageTokens * shape.kv_width(), NAN);
  problem.values = problem.keys;
  for (int nth = 0; const SequenceSpan& sequence : problem.sequences) {
    for (int position = oldest_key(sequence.position, problem.window);
         position < sequence.position + sequence.token_count; ++position) {
      const int at = problem.tables().cache_index(nth, 0, position) * shape.kv_width();
      if (!std::isnan(problem.keys[at])) continue;
      // Outliers, so that the chunks' peaks differ widely.
      std::ranges::copy(random_token(problem, random, random.chance(0.01) ? 8 : 1),
                        &problem.keys[at]);
      std::ranges::copy(random_token(problem, random, 1), &problem.values[at]);
    }
    ++nth;
  }
  return problem;
}

Doubles slice(const std::vector<float>& all, int row, int size) {
  return {all.begin() + row * size, all.begin() + (row + 1) * size};
}

std::vector<double> float64_attention(const AttentionCase& problem) {
  const HeadShape& shape = problem.shape;
  std::vector<double> out(problem.queries.size());
  for (int nth = 0; const SequenceSpan& sequence : problem.sequences) {
    for (int kv_head = 0; kv_head < shape.kv_heads; ++kv_head) {
      std::vector<Doubles> keys;
      std::vector<Doubles> values;
      for (int position = 0; position < sequence.position + sequence.token_count; ++position) {
        const int kv_row =
            problem.tables().cache_index(nth, 0, position) * shape.kv_heads + kv_head;
        keys.push_back(slice(problem.keys, kv_row, shape.head_dim));
        values.push_back(slice(problem.values, kv_row, shape.head_dim));
        if (position < sequence.position) continue;
        const size_t seen = std::min(position + 1, problem.window > 0 ? problem.window : INT_MAX);
        for (int member = 0; member < shape.group(); ++member) {
          const int row = (sequence.first_token + position - sequence.position) * shape.heads +
                          kv_head * shape.group() + member;
          std::ranges::copy(
              reference_attention(slice(problem.queries, row, shape.head_dim),
                                  std::span(keys).last(seen), std::span(values).last(seen),
                                  problem.scale, problem.soft_cap),
              &out[row * shape.head_dim]);
        }
      }
    }
    ++nth;
  }
  return out;
}

std::string describe(const AttentionCase& problem) {
  return fmt::format("{} heads over {} of {}, {}{}, window {}, cap {}, {} teams",
                     problem.shape.heads, problem.shape.kv_heads, problem.shape.head_dim,
                     name_of(problem.dtype), problem.eight_bit ? " from 8 bits" : "",
                     problem.window, problem.soft_cap, problem.teams);
}

class Attention : public KernelTest {
 protected:
  static void expect_float64(const AttentionCase& problem) {
    const std::vector<double> expected = float64_attention(problem);
    with_each_rig([&](KernelRig& rig) {
      const std::vector<float> out = rig.attention(problem);
      double worst = 0;
      for (size_t i = 0; i < out.size(); ++i) {
        worst = std::isnan(out[i]) ? HUGE_VAL : std::max(worst, std::fabs(out[i] - expected[i]));
      }
      // The GPU rounds the weights and then the result, each by half a step of values below 4.
      const double step = problem.dtype == Dtype::f16 ? 0x1p-9 : 0x1p-6;
      EXPECT_LT(worst, on_cuda() ? step : 1.5e-5) << describe(problem);
    });
  }

  /// Each seed has the next of the 32 head sizes, in an order that mixes the padded ones.
  static AttentionCase random_settings(uint32_t seed) {
    Random random(seed);
    constexpr int kGroups[] = {1, 2, 3, 4, 5, 7, 8, 19};
    const int kv_heads = random.between(1, 2);
    const int head_dim = 16 * (1 + static_cast<int>(seed * 13 % 32));
    return {.dtype = random.chance(0.5) ? Dtype::f16 : Dtype::bf16,
            .eight_bit = random.chance(0.4),
            .shape = {kv_heads * kGroups[random.between(0, 7)], kv_heads, head_dim},
            .window = random.chance(0.5) ? 0 : random.between(1, random.chance(0.5) ? 40 : 1200),
            .scale = random.uniform(0.3, 1) / std::sqrt(head_dim),
            .soft_cap = random.chance(0.3) ? random.uniform(2, 30) : 0,
            .teams = random.between(1, 12)};
  }
};

TEST_P(Attention, EqualsFloat64OnARaggedBatch) {
  // Groups of 3, 4, 1, 19 and more than a block's rows, and windows within and over a chunk.
  const AttentionCase variants[] = {
      {Dtype::bf16, false, {6, 2, 64}},     {Dtype::f16, false, {4, 1, 128}},
      {Dtype::bf16, true, {2, 2, 128}},     {Dtype::f16, true, {19, 1, 64}},
      {Dtype::bf16, false, {1, 1, 64}, 11}, {Dtype::f16, false, {2, 1, 128}, 129},
      {Dtype::f16, false, {67, 1, 16}, 300}};
  for (const AttentionCase& variant : variants) {
    expect_float64(random_case(variant,
                               {{0, 1}, {0, 45}, {127, 1}, {128, 1}, {1200, 1}, {250, 11}, {15, 2}},
                               variant.shape.heads));
  }
}

TEST_P(Attention, EqualsFloat64ForRandomHeadsWindowsCapsAndSharing) {
  for (uint32_t seed = 0; seed < 32; ++seed) {
    Random random(seed);
    const AttentionCase settings = random_settings(seed);
    const int longest =
        (simulated() ? 120'000 : 300'000) / std::max(settings.shape.kv_width(), 128);
    expect_float64(random_case(settings, random_lengths(random, 5, longest + 300, 24), seed));
  }
}

// Far more partial results than a warp merges at once, and scores that fall by more than a float's
// range from one chunk to the next.
TEST_P(Attention, EqualsFloat64OverManySegmentsAndExtremeScores) {
  AttentionCase problem =
      random_case({.dtype = Dtype::f16, .shape = {2, 1, 32}, .teams = 70}, {{9000, 1}}, 1);
  expect_float64(problem);
  for (const int position : {700, 5000}) {
    const int at = problem.tables().cache_index(0, 0, position) * 32;
    for (int i = 0; i < 32; ++i)
      problem.keys[at + i] = problem.queries[position / 5000 * 32 + i] * 64;
  }
  for (problem.teams = 1; problem.teams < 70; problem.teams *= 7) expect_float64(problem);
}

TEST_P(Attention, BitsDependNeitherOnThePlanNorOnWhatIsShared) {
  with_each_rig([](KernelRig& rig) {
    for (uint32_t seed = 0; seed < 6; ++seed) {
      AttentionCase settings = random_settings(seed);
      settings.shape.kv_heads = 1;
      settings.shape.heads = 1 + static_cast<int>(seed);
      settings.window = seed % 3 == 2 ? 2200 : 0;
      AttentionCase problem = random_case(
          settings, {{2400, 1}, {2400, 3, 2310}, {2403, 1, 2400}, {2100, 2, 400}, {1020, 9}}, seed);
      problem.teams = 1;
      problem.partials = 0;
      const std::vector<float> alone = rig.attention(problem);
      problem.partials = 4096;
      for (const int teams : {1, 5, 23}) {
        problem.teams = teams;
        starts_blocks_together = teams == 5;
        EXPECT_TRUE(rig.attention(problem) == alone) << describe(problem);
      }
    }
  });
}

TEST_P(Attention, DecodeGivesTheSameBitsAsPrefill) {
  with_each_rig([](KernelRig& rig) {
    for (uint32_t seed = 0; seed < 8; ++seed) {
      const AttentionCase settings = random_settings(seed);
      const int length = settings.shape.q_width() > 1024 ? 140 : 270;
      AttentionCase problem = random_case(settings, {{0, length}}, seed);
      const std::vector<float> whole = rig.attention(problem);

      problem.sequences = {{20, 90, 20}};
      for (const int position : {0, 1, 16, 126, 127, 128, 129, 139, 255, 256, 269}) {
        if (position < length) problem.sequences.push_back({position, 1, position});
      }
      problem.table_starts.assign(problem.sequences.size(), 0);
      const std::vector<float> parts = rig.attention(problem);
      for (const SequenceSpan& part : problem.sequences) {
        const int first = part.first_token * problem.shape.q_width();
        EXPECT_TRUE(std::equal(&parts[first],
                               &parts[first] + part.token_count * problem.shape.q_width(),
                               &whole[first]))
            << describe(problem) << ", position " << part.position;
      }
    }
  });
}

TEST_P(Attention, NanOrInfinityInTheCacheReachesTheResult) {
  with_each_rig([](KernelRig& rig) {
    for (const bool eight_bit : {false, true}) {
      for (const auto all : {&AttentionCase::keys, &AttentionCase::values}) {
        AttentionCase problem = random_case(
            {.eight_bit = eight_bit, .shape = {1, 1, 32}, .soft_cap = 30}, {{300, 1}}, 2);
        const bool is_value = all == &AttentionCase::values;
        (problem.*all)[problem.tables().cache_index(0, 0, 140) * 32 + 5] =
            is_value ? INFINITY : NAN;
        EXPECT_FALSE(std::isfinite(rig.attention(problem)[5])) << describe(problem) << is_value;
      }
    }
  });
}

TEST_P(Attention, NoTuningChangesABit) {
  if (!on_cuda()) GTEST_SKIP() << "only the GPU has launch settings";
  const AttentionCase problem = random_case({.shape = {2, 1, 64}}, {{300, 1}, {17, 1}}, 2);
  expect_the_same_with_any_tuning([&](KernelRig& rig) { return rig.attention(problem); });
}

CRIA_ON_BOTH_DEVICES(Attention);

TEST(EightBitCodes, AreWithinHalfAStepOverAFloatsWholeRange) {
  Random random(1);
  for (int trial = 0; trial < 100'000; ++trial) {
    const auto largest = static_cast<float>(std::exp2(random.uniform(-110, 120)));
    const auto value =
        static_cast<float>(random.chance(0.2) ? -largest : random.uniform(-1, 1) * largest);
    const CodeScale scale(CodeScale::magnitude(largest));
    // bf16 rounds the scale up by under one part in 128.
    ASSERT_NEAR(scale.code(value) * double{widen_bf16(scale.bits)}, value,
                largest / 127.0 * 1.008 / 2);
  }
  EXPECT_EQ(CodeScale(0).code(0), 0);
}

}  // namespace
}  // namespace cria::testing
