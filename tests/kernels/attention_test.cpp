#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/kernels/kernel_test.h"
#include "tests/support/random.h"
#include "tests/support/reference_model.h"

namespace cria::testing {
namespace {

struct Lengths {
  int cached;
  int queries;
};

/// Pages are scattered, and every cache index that no sequence has filled holds NaN.
AttentionCase random_case(const HeadShape& shape, Dtype dtype,
                          const std::vector<Lengths>& lengths) {
  Random random(shape.heads);
  AttentionCase problem{.dtype = dtype, .shape = shape};
  int tokens = 0;
  int pages = 0;
  for (const auto [cached, queries] : lengths) {
    problem.sequences.push_back({tokens, queries, cached, pages});
    tokens += queries;
    pages += ceil_div(cached + queries, kPageTokens);
  }
  problem.pages.resize(pages);
  std::iota(problem.pages.begin(), problem.pages.end(), 1);
  std::ranges::shuffle(problem.pages, random.engine());
  problem.queries = random.values(static_cast<size_t>(tokens) * shape.q_width(), 2);
  problem.keys.assign((pages + 1) * shape.page_size(), NAN);
  problem.values = problem.keys;

  for (const SequenceSpan& sequence : problem.sequences) {
    for (int position = 0; position < sequence.position + sequence.token_count; ++position) {
      const int at = cache_index(&problem.pages[sequence.first_page], position) * shape.kv_width();
      // Outliers, so that the chunks' peaks differ widely.
      std::ranges::copy(random.values(shape.kv_width(), random.chance(0.01) ? 8 : 1),
                        &problem.keys[at]);
      std::ranges::copy(random.values(shape.kv_width(), 1), &problem.values[at]);
    }
  }
  return problem;
}

Doubles slice(const std::vector<float>& all, int row, int size) {
  return {all.begin() + row * size, all.begin() + (row + 1) * size};
}

double largest_error(const AttentionCase& problem, const std::vector<float>& out) {
  const HeadShape& shape = problem.shape;
  double worst = 0;
  for (const SequenceSpan& sequence : problem.sequences) {
    for (int head = 0; head < shape.heads; ++head) {
      std::vector<Doubles> keys;
      std::vector<Doubles> values;
      for (int position = 0; position < sequence.position + sequence.token_count; ++position) {
        const int index = cache_index(&problem.pages[sequence.first_page], position);
        const int kv_row = index * shape.kv_heads + head / shape.group();
        keys.push_back(slice(problem.keys, kv_row, shape.head_dim));
        values.push_back(slice(problem.values, kv_row, shape.head_dim));
        if (problem.window > 0 && position >= problem.window) {
          keys.erase(keys.begin());
          values.erase(values.begin());
        }
        if (position < sequence.position) continue;

        const int row = (sequence.first_token + position - sequence.position) * shape.heads + head;
        const Doubles expected =
            reference_attention(slice(problem.queries, row, shape.head_dim), keys, values);
        for (int i = 0; i < shape.head_dim; ++i) {
          const double error = std::fabs(out[row * shape.head_dim + i] - expected[i]);
          worst = std::isnan(error) ? HUGE_VAL : std::max(worst, error);
        }
      }
    }
  }
  return worst;
}

struct Variant {
  HeadShape shape;
  Dtype dtype;
  int window = 0;
};

// Groups of 3, 4, 1 and 19, each head size in each type, and windows within and over a chunk.
constexpr Variant kVariants[] = {{{6, 2, 64}, Dtype::bf16},     {{4, 1, 128}, Dtype::f16},
                                 {{2, 2, 128}, Dtype::bf16},    {{19, 1, 64}, Dtype::f16},
                                 {{1, 1, 64}, Dtype::bf16, 11}, {{2, 1, 128}, Dtype::f16, 129}};

using Attention = KernelTest;

TEST_P(Attention, EqualsFloat64OnARaggedBatch) {
  with_each_rig([](KernelRig& rig) {
    for (const auto& [shape, dtype, window] : kVariants) {
      AttentionCase problem = random_case(
          shape, dtype, {{0, 1}, {0, 45}, {127, 1}, {128, 1}, {1200, 1}, {250, 11}, {15, 2}});
      problem.window = window;
      // The GPU rounds the weights and then the result, each by half a step of values below 4.
      const double step = dtype == Dtype::f16 ? 0x1p-9 : 0x1p-6;
      EXPECT_LT(largest_error(problem, rig.attention(problem)), on_cuda() ? step : 1.5e-5)
          << shape.heads << " heads";
    }
  });
}

TEST_P(Attention, DecodeGivesTheSameBitsAsPrefill) {
  with_each_rig([](KernelRig& rig) {
    for (const auto& [shape, dtype, window] : kVariants) {
      const int length = shape.heads > 16 ? 140 : 270;
      AttentionCase problem = random_case(shape, dtype, {{0, length}});
      problem.window = window;
      const std::vector<float> whole = rig.attention(problem);

      problem.sequences = {{20, 90, 20, 0}};
      for (const int position : {0, 1, 16, 126, 127, 128, 129, 139, 255, 256, 269}) {
        if (position < length) problem.sequences.push_back({position, 1, position, 0});
      }
      const std::vector<float> parts = rig.attention(problem);
      for (const SequenceSpan& part : problem.sequences) {
        const int first = part.first_token * shape.q_width();
        EXPECT_TRUE(std::equal(&parts[first], &parts[first] + part.token_count * shape.q_width(),
                               &whole[first]))
            << shape.heads << " heads, position " << part.position;
      }
    }
  });
}

TEST_P(Attention, NoTuningChangesABit) {
  if (!on_cuda()) GTEST_SKIP() << "only the GPU has launch settings";
  const AttentionCase problem = random_case({2, 1, 64}, Dtype::bf16, {{300, 1}, {17, 1}});
  expect_the_same_with_any_tuning([&](KernelRig& rig) { return rig.attention(problem); });
}

CRIA_ON_BOTH_DEVICES(Attention);

}  // namespace
}  // namespace cria::testing
