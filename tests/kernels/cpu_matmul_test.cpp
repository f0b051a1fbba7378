// What only the CPU's matmul has: quantised panels, and inputs that it may round.

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>

#include "kernels/cpu/instruction_set.h"
#include "kernels/cpu/matmul/matmul.h"
#include "tests/kernels/cpu_matrix.h"
#include "tests/support/random.h"
#include "tools/bench/random_quantised.h"

namespace cria::testing {
namespace {

/// A fused matrix, and the weights that it stands for.
class FusedMatrix {
 public:
  explicit FusedMatrix(int columns) : columns_(columns) {}

  void add(const NamedFormat& named, int rows, const std::vector<int32_t>& column_order = {}) {
    std::vector<QuantisedRow> codes(rows, QuantisedRow(named.format, columns_));
    bench::random_quantised(named, rows, columns_, 1, parts_.size()).quantised->open()(0, codes);
    for (const QuantisedRow& row : codes) {
      std::vector<float> stored(columns_);
      row.dequantise(named.format, stored);
      std::vector<float>& weights = weights_.emplace_back(stored);
      for (size_t k = 0; k < column_order.size(); ++k) weights[column_order[k]] = stored[k];
    }
    keep(PackedMatrix(named.format, codes)).column_order = column_order;
  }

  void add(Dtype dtype, int rows, Random& random) {
    std::vector<Bits16> bits;
    for (int row = 0; row < rows; ++row) {
      std::ranges::copy(narrow_all(weights_.emplace_back(random.values(columns_, 1)), dtype),
                        std::back_inserter(bits));
    }
    keep(PackedMatrix(dtype, bits, columns_));
  }

  /// [tokens][rows]
  std::vector<float> multiply(std::span<const float> x, const cpu::Rounding& rounding) {
    const size_t tokens = x.size() / columns_;
    std::vector<float> out(tokens * weights_.size());
    std::vector<std::byte> space(x.size_bytes());
    cpu::matmul(pool_, parts_, {x.data(), static_cast<int>(tokens), rounding, space.data()},
                {out.data(), weights_.size()});
    return out;
  }

  /// The largest error, as a share of the sum of the products' sizes.
  [[nodiscard]] double error_of(const std::vector<float>& out, const std::vector<float>& x) const {
    double worst = 0;
    for (size_t i = 0; i < out.size(); ++i) {
      const float* inputs = &x[i / weights_.size() * columns_];
      double sum = 0;
      double magnitude = 0;
      for (const double weight : weights_[i % weights_.size()]) {
        sum += weight * *inputs;
        magnitude += std::fabs(weight * *inputs++);
      }
      const double error = std::fabs(out[i] - sum) / magnitude;
      worst = std::isnan(error) ? INFINITY : std::max(worst, error);
    }
    return worst;
  }

  void expect_rows_to_read_back() const {
    auto expected = weights_.begin();
    std::vector<float> weights(columns_);
    for (const cpu::Matrix& part : parts_) {
      for (int row = 0; row < part.rows; ++row, ++expected) {
        cpu::read_row(part, row, weights.data());
        float worst = 0;
        for (int k = 0; k < columns_; ++k) {
          worst = std::max(worst, std::fabs(weights[k] - (*expected)[k]));
        }
        // An instruction set with no fused multiply-add rounds once more.
        ASSERT_LE(worst, part.panel_rows >= 16 ? 0 : 1e-6) << "row " << row;
      }
    }
  }

 private:
  cpu::Matrix& keep(PackedMatrix packed) {
    return parts_.emplace_back(memory_.emplace_back(std::move(packed)).matrix);
  }

  int columns_;
  std::deque<PackedMatrix> memory_;
  std::vector<cpu::Matrix> parts_;
  std::vector<std::vector<float>> weights_;
  cpu::ThreadPool pool_{1};
};

/// Runs `body` on each instruction set, with each kind of rounding that it has.
template <class Body>
void with_each_rounding(const Body& body) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    cpu::use_instruction_set(target);
    body(cpu::Rounding());
    cpu::Rounding rounding = cpu::Rounding::fastest();
    if (rounding.to_int8) body(rounding);
    if (std::exchange(rounding.int8_dot_product, false)) body(rounding);
  }
  cpu::use_instruction_set(0);
}

/// Inputs that rounding to 8 bits keeps: each block has whole multiples of its own step, up to 127.
std::vector<float> inputs_on_a_grid(Random& random, int count) {
  std::vector<float> x(count);
  for (int first = 0; first < count; first += cpu::kBlockColumns) {
    const float step = std::ldexp(1.0F, random.between(-7, -5));
    for (int k = 0; k < cpu::kBlockColumns; ++k) x[first + k] = step * random.between(-127, 127);
    x[first + random.between(0, cpu::kBlockColumns - 1)] = step * (random.chance(0.5) ? 127 : -127);
  }
  return x;
}

TEST(CpuMatmul, KeepsItsLayoutWhenTheHostChangesHighwaysTarget) {
  const int rows = cpu::panel_rows();
  hwy::SetSupportedTargetsForTest(HWY_STATIC_TARGET);
  EXPECT_EQ(cpu::panel_rows(), rows);
  hwy::SetSupportedTargetsForTest(0);
}

constexpr double kFloatError = 6e-7;

TEST(CpuMatmul, EachFormatEqualsFloat64) {
  with_each_rounding([](const cpu::Rounding& rounding) {
    Random random(1);
    for (const NamedFormat& named : kNamedFormats) {
      SCOPED_TRACE(named.name);
      // Where it may, the last group is short.
      const int columns = named.format.nested() ? 512 : 288;
      FusedMatrix matrix(columns);
      matrix.add(named, 37);
      const std::vector<float> x = inputs_on_a_grid(random, 3 * columns);
      EXPECT_LT(matrix.error_of(matrix.multiply(x, rounding), x), kFloatError);
      if (!rounding.to_int8) matrix.expect_rows_to_read_back();
    }
  });
}

TEST(CpuMatmul, TheLargestProductsDoNotSaturate) {
  with_each_rounding([](const cpu::Rounding& rounding) {
    for (const WeightFormat& format :
         {formats::kQ4_1, formats::kQ5_1, formats::kQ6_K, formats::kQ8_0}) {
      for (const int code : {0, (1 << format.bits) - 1}) {
        QuantisedRow row(format, 256);
        std::ranges::fill(row.codes, code);
        std::ranges::fill(row.scales, 1);
        std::ranges::fill(row.scale_factors, 1);
        const PackedMatrix packed(format, {&row, 1});
        const std::vector<float> x(256, -127);
        std::vector<std::byte> space(sizeof(float) * x.size());
        float out = 0;
        cpu::ThreadPool pool(1);
        cpu::matmul(pool, {&packed.matrix, 1}, {x.data(), 1, rounding, space.data()}, {&out, 1});
        EXPECT_EQ(out, -127 * 256 * (code - format.zero)) << format.bits << " bits";
      }
    }
  });
}

TEST(CpuMatmul, RoundedInputsCostLittleAndTheSameInAnyBatch) {
  with_each_rounding([](const cpu::Rounding& rounding) {
    constexpr int kColumns = 256;
    Random random(2);
    std::vector<int32_t> shuffled(kColumns);
    std::iota(shuffled.begin(), shuffled.end(), 0);
    std::ranges::shuffle(shuffled, random.engine());
    FusedMatrix matrix(kColumns);
    matrix.add({"Q4_K", formats::kQ4_K}, 3);
    matrix.add({"Q6_K", formats::kQ6_K}, 2);
    matrix.add({"Q4_0", formats::kQ4_0}, 2, shuffled);
    matrix.add(Dtype::bf16, 2, random);
    matrix.add(Dtype::f16, 1, random);
    matrix.expect_rows_to_read_back();

    // More tokens than one pass over the weights takes, with more bits than bf16 has.
    std::vector<float> x = random.values(200 * kColumns, 1);
    for (float& value : x) value *= 1.001F;
    const std::vector<float> whole = matrix.multiply(x, rounding);
    EXPECT_LT(matrix.error_of(whole, x), rounding.to_int8 ? 4e-3 : kFloatError);
    for (const int tokens : {1, 13, 50}) {
      const int first = random.between(0, 200 - tokens);
      const std::vector<float> part =
          matrix.multiply(std::span(x).subspan(first * kColumns, tokens * kColumns), rounding);
      EXPECT_TRUE(std::equal(part.begin(), part.end(), &whole[first * part.size() / tokens]));
    }
  });
}

TEST(CpuMatmul, RoundingKeepsZerosAndPassesOnWhatIsNotFinite) {
  with_each_rounding([](const cpu::Rounding& rounding) {
    FusedMatrix matrix(32);
    matrix.add({"Q8_0", formats::kQ8_0}, 1);
    std::vector<float> x(3 * 32);
    x[32 + 5] = NAN;
    x[64 + 20] = INFINITY;
    const std::vector<float> out = matrix.multiply(x, rounding);
    EXPECT_EQ(out[0], 0);
    EXPECT_TRUE(std::isnan(out[1]));
    EXPECT_FALSE(std::isfinite(out[2]));
  });
}

}  // namespace
}  // namespace cria::testing
