#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tests/kernels/kernel_test.h"
#include "tests/support/random.h"

namespace cria::testing {
namespace {

MatmulCase random_case(Random& random, int rows, int columns, int tokens) {
  return {.dtype = random.chance(0.5) ? Dtype::f16 : Dtype::bf16,
          .rows = rows,
          .columns = columns,
          .weights = random.values(static_cast<size_t>(rows) * columns, 1),
          .x = random.values(static_cast<size_t>(tokens) * columns, 1),
          .accumulate = random.chance(0.5)};
}

void expect_float64_product(KernelRig& rig, Random& random, int rows, int columns, int tokens) {
  SCOPED_TRACE(fmt::format("{} rows, {} columns, {} tokens", rows, columns, tokens));
  const MatmulCase problem = random_case(random, rows, columns, tokens);
  // The gaps between rows, and one more row, are guards.
  const int stride = rows + 5;
  const std::vector<float> before = random.values(static_cast<size_t>(tokens + 1) * stride, 1);
  std::vector<float> out = before;
  rig.matmul(problem, out, stride);

  // The inputs are exact, so only fp32 accumulation is allowed for. A real card's tensor cores
  // truncate their sums, so the errors add up. The simulator does not show that.
  const double tolerance = DeviceTest::GetParam() == "cuda" ? 1e-6 : 4e-7;
  for (int i = 0; i < std::ssize(out); ++i) {
    const int token = i / stride;
    const int row = i % stride;
    if (token == tokens || row >= rows) {
      ASSERT_EQ(out[i], before[i]) << "a guard was overwritten";
      continue;
    }
    double sum = problem.accumulate ? before[i] : 0;
    double magnitude = std::fabs(sum);
    for (int k = 0; k < columns; ++k) {
      const double term =
          double{problem.weights[row * columns + k]} * problem.x[token * columns + k];
      sum += term;
      magnitude += std::fabs(term);
    }
    ASSERT_NEAR(out[i], sum, tolerance * magnitude) << "token " << token << ", row " << row;
  }
}

using Matmul = KernelTest;

TEST_P(Matmul, EqualsFloat64AtEveryTileEdge) {
  with_each_rig([](KernelRig& rig) {
    Random random(1);
    for (const int tokens : {1, 2, 7, 8, 9, 16, 17, 32, 33, 64, 65}) {
      expect_float64_product(rig, random, random.between(1, 300), 8 * random.between(1, 80),
                             tokens);
    }
    expect_float64_product(rig, random, 1, 8, 1);
    expect_float64_product(rig, random, 576, 576, 3);
    expect_float64_product(rig, random, 24, 4104, 5);
    expect_float64_product(rig, random, 24, 4104, 20);
    expect_float64_product(rig, random, 20, 72, 300);
  });
}

TEST_P(Matmul, EqualsFloat64WhenEachBlockTakesManyTiles) {
  with_each_rig([](KernelRig& rig) {
    Random random(2);
    expect_float64_product(rig, random, 20011, 136, 2);
  });
}

TEST_P(Matmul, GivesATokenTheSameBitsInAnyBatch) {
  with_each_rig([](KernelRig& rig) {
    Random random(3);
    // On the GPU these split k into 8, 4, 2 and 1 parts.
    for (const int rows : {100, 4100, 8200, 16400}) {
      const int columns = rows == 100 ? 1096 : on_cuda() ? 520 : 24;
      const int most = rows == 100 ? 70 : 9;
      MatmulCase problem = random_case(random, rows, columns, most);
      const std::vector<float> x = problem.x;
      std::vector<float> whole(static_cast<size_t>(most) * rows);
      rig.matmul(problem, whole, rows);

      for (const int tokens : {1, 5, 13, 30}) {
        if (tokens >= most || (rows > 100 && tokens > 1)) break;
        const int first = random.between(0, most - tokens);
        problem.x.assign(&x[first * columns], &x[first * columns] + tokens * columns);
        std::vector<float> part(static_cast<size_t>(tokens) * rows);
        rig.matmul(problem, part, rows);
        EXPECT_TRUE(std::equal(part.begin(), part.end(), &whole[first * rows]))
            << rows << " rows, " << tokens << " tokens";
      }
    }
  });
}

TEST_P(Matmul, NoTuningChangesABit) {
  if (!on_cuda()) GTEST_SKIP() << "only the GPU has launch settings";
  Random random(4);
  // More steps in a part than any ring has stages, and more tiles than blocks.
  for (const MatmulCase& problem :
       {random_case(random, 24, 4680, 3), random_case(random, 24, 4680, 40),
        random_case(random, 2200, 72, 2)}) {
    expect_the_same_with_any_tuning([&](KernelRig& rig) {
      std::vector<float> out(static_cast<size_t>(problem.tokens()) * problem.rows);
      rig.matmul(problem, out, problem.rows);
      return out;
    });
  }
}

CRIA_ON_BOTH_DEVICES(Matmul);

}  // namespace
}  // namespace cria::testing
