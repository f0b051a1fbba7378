// The GPU's decoding of quantised weights, and its matmuls of them.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/backend/cuda/resources.h"
#include "kernels/cuda/quantised/expand.h"
#include "kernels/cuda/quantised/pack.h"
#include "tests/support/devices.h"
#include "tests/support/random.h"
#include "tools/bench/random_quantised.h"

namespace cria::testing {
namespace {

using cuda::TilePacker;

std::vector<NamedFormat> formats_to_try() {
  std::vector<NamedFormat> all(std::begin(kNamedFormats), std::end(kNamedFormats));
  all.insert(all.end(),
             {{"groups of 96", {.bits = 4, .group = 96, .shift = formats::zero}},
              {"zeros for 32", {.bits = 8, .scale_type = Dtype::bf16, .shift = formats::zero}},
              {"int8 by row", {.zero = 128, .group = 2336, .scale_type = Dtype::f32}},
              {"FP8 by row", {.values = formats::e4m3, .group = 1 << 20}}});
  return all;
}

/// Each of a matmul's 8 parts takes more than one stage, and starts inside a group or superblock.
/// Where it can, a row ends half-way through a k-tile.
int awkward_columns(const WeightFormat& format) { return format.nested() ? 2304 : 2336; }

class CudaQuantised : public DeviceTest {
 protected:
  struct Weights {
    cuda::Matrix matrix;
    std::vector<float> values;  // [rows][columns]
  };

  void SetUp() override {
    DeviceTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    stream_ = cuda::make_stream();
    memory_.emplace(stream_.get());
    workspace_ = {memory_->allocate_zeroed<unsigned>(cuda::MatmulWorkspace::kCounters),
                  memory_->allocate<float4>(cuda::MatmulWorkspace::kPartials)};
  }

  /// `rows` in each format, which are whole tiles if there are several.
  Weights random_weights(const std::vector<NamedFormat>& parts, int rows, int columns) {
    Weights weights{{.dtype = Dtype::f16, .columns = columns}};
    for (cuda::PackedPart* part = weights.matrix.packed.parts; const NamedFormat& named : parts) {
      std::vector<QuantisedRow> all(round_up(rows, TilePacker::kRows), {named.format, columns});
      bench::random_quantised(named, rows, columns, 1, ++seed_)
          .quantised->open()(0, std::span(all).first(rows));
      for (int row = 0; row < rows; ++row) {
        weights.values.resize(weights.values.size() + columns);
        all[row].dequantise(named.format, std::span(weights.values).last(columns));
      }
      const TilePacker packer(named.format, columns);
      const size_t size = packer.tile_bytes();
      std::vector<std::byte> bytes(all.size() / TilePacker::kRows * size, std::byte{0xFF});
      for (size_t tile = 0; tile * size < bytes.size(); ++tile) {
        packer.pack(std::span(all).subspan(tile * TilePacker::kRows).first<TilePacker::kRows>(),
                    std::span(bytes).subspan(tile * size, size));
      }
      *part++ = {reinterpret_cast<const uint4*>(memory_->upload(bytes)),
                 static_cast<int>(size / sizeof(uint4)), weights.matrix.rows / TilePacker::kRows,
                 packer.packed_format()};
      weights.matrix.rows += rows;
    }
    return weights;
  }

  std::vector<float> expanded(const cuda::Matrix& matrix) {
    const size_t size = static_cast<size_t>(matrix.rows) * matrix.columns;
    auto* out = memory_->allocate<Bits16>(size);
    cuda::expand(cuda::make_queue(stream_.get()), matrix, 0, matrix.rows, out);
    std::vector<float> values;
    for (const Bits16 bits : memory_->download(out, size)) values.push_back(widen_f16(bits));
    return values;
  }

  /// Gives [tokens][rows].
  std::vector<float> product(const cuda::Matrix& matrix, const std::vector<float>& x,
                             const std::string& tuning = "") {
    cuda::DeviceMemory memory(stream_.get());
    cuda::Queue queue = cuda::make_queue(stream_.get());
    queue.tuning.set(tuning);
    const size_t tokens = x.size() / matrix.columns;
    auto* out = memory.allocate<float>(tokens * matrix.rows);
    cuda::matmul(queue, matrix, memory.upload(narrow_all(x, Dtype::f16)), static_cast<int>(tokens),
                 {.floats = out, .stride = static_cast<size_t>(matrix.rows)}, workspace_);
    return memory.download(out, tokens * matrix.rows);
  }

  void expect_float64_product(const Weights& weights, int tokens) {
    const auto [rows, columns] = std::pair(weights.matrix.rows, weights.matrix.columns);
    SCOPED_TRACE(fmt::format("{} rows, {} columns, {} tokens", rows, columns, tokens));
    const std::vector<float> x = random_.values(static_cast<size_t>(tokens) * columns, 1);
    const std::vector<float> out = product(weights.matrix, x);
    for (int i = 0; i < tokens * rows; ++i) {
      double sum = 0;
      double squares = 0;
      for (int k = 0; k < columns; ++k) {
        const double term =
            double{weights.values[i % rows * columns + k]} * x[i / rows * columns + k];
        sum += term;
        squares += term * term;
      }
      // Rounding the weights and their scales to f16 gives up to 2e-3, as measured.
      ASSERT_NEAR(out[i], sum, 4e-3 * std::sqrt(squares))
          << "token " << i / rows << ", row " << i % rows;
    }
  }

  Random random_{1};

 private:
  cuda::OwnedStream stream_;
  std::optional<cuda::DeviceMemory> memory_;
  cuda::MatmulWorkspace workspace_;
  uint64_t seed_ = 0;
};

const std::vector<NamedFormat> kThreeFormats = {
    {"Q4_K", formats::kQ4_K}, {"Q5_1", formats::kQ5_1}, {"Q6_K", formats::kQ6_K}};

TEST_P(CudaQuantised, DecodesEveryWeightToWithinF16sRounding) {
  for (const NamedFormat& named : formats_to_try()) {
    const Weights weights = random_weights({named}, 27, awkward_columns(named.format));
    const std::vector<float> decoded = expanded(weights.matrix);
    // The scale and the weight are each rounded once. An offset is too, and may cancel the product.
    const float offset = named.format.shift == formats::offset ? 3 : 0;
    for (size_t i = 0; i < decoded.size(); ++i) {
      const float wanted = weights.values[i];
      ASSERT_NEAR(decoded[i], wanted, 0x1p-10 * (std::fabs(wanted) + offset) + 0x1p-25)
          << named.name << ", weight " << i;
    }
  }
}

TEST_P(CudaQuantised, EachFormatsProductEqualsFloat64) {
  for (const NamedFormat& named : formats_to_try()) {
    SCOPED_TRACE(named.name);
    const Weights weights = random_weights({named}, 21, awkward_columns(named.format));
    for (const int tokens : {3, 5, 17, 33}) expect_float64_product(weights, tokens);
  }
}

TEST_P(CudaQuantised, EqualsFloat64AtEveryTileEdge) {
  for (const int tokens : {1, 2, 4, 5, 16, 17, 32, 33, 64, 65}) {
    const NamedFormat named{"Q5_0", formats::kQ5_0};
    expect_float64_product(
        random_weights({named}, random_.between(1, 300), 32 * random_.between(1, 20)), tokens);
  }
  const NamedFormat named{"Q4_0", formats::kQ4_0};
  expect_float64_product(random_weights({named}, 1, 32), 1);
  expect_float64_product(random_weights({named}, 20, 96), 300);
  // Too long for a thread to load its share of a token at once, and then for shared memory.
  const Weights long_rows = random_weights({named}, 16, 16416);
  expect_float64_product(long_rows, 1);
  expect_float64_product(long_rows, 2);
}

TEST_P(CudaQuantised, PartsOfOneMatrixDifferInFormat) {
  const Weights weights = random_weights(kThreeFormats, 48, 2304);
  for (const int tokens : {1, 9, 40}) expect_float64_product(weights, tokens);
  // A block of the narrow matmul then meets every format in turn.
  expect_float64_product(random_weights(kThreeFormats, 2128, 256), 2);
}

TEST_P(CudaQuantised, GivesATokenTheSameBitsInAnyBatch) {
  // These split k into 8, 4, 2 and 1 parts.
  for (const int rows : {32, 1376, 2736, 5472}) {
    const int columns = rows == 32 ? 2304 : 512;
    const int most = rows == 32 ? 70 : 5;
    const cuda::Matrix matrix = random_weights(kThreeFormats, rows, columns).matrix;
    const std::vector<float> x = random_.values(static_cast<size_t>(most) * columns, 1);
    const std::vector<float> whole = product(matrix, x);
    for (const int tokens : {1, 4, 13, 30}) {
      if (rows > 32 && tokens > 1) break;
      const int first = random_.between(0, most - tokens);
      const float* own = &x[first * columns];
      const std::vector<float> part = product(matrix, {own, own + tokens * columns});
      EXPECT_TRUE(std::equal(part.begin(), part.end(), &whole[first * matrix.rows]))
          << matrix.rows << " rows, " << tokens << " tokens";
    }
  }
}

TEST_P(CudaQuantised, NoTuningChangesABit) {
  // A part has more stages than any ring.
  const cuda::Matrix matrix = random_weights({kThreeFormats.back()}, 16, 10240).matrix;
  for (const int tokens : {2, 9, 40}) {
    const std::vector<float> x = random_.values(static_cast<size_t>(tokens) * matrix.columns, 1);
    const std::vector<float> expected = product(matrix, x);
    for (const cuda::Knob& knob : cuda::tuning_knobs()) {
      for (const int value : knob.values) {
        if (value == cuda::Tuning().*knob.field) continue;
        const std::string tuning = fmt::format("{}={}", knob.name, value);
        EXPECT_TRUE(product(matrix, x, tuning) == expected)
            << tuning << ", " << tokens << " tokens";
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, CudaQuantised, ::testing::Values("cuda"),
                         [](const auto& instance) { return instance.param; });

TEST(TilePacker, KeepsWithinATenthOfAFilesBytes) {
  // In a GGUF file, Q4_K's and Q5_K's factors take 6 bits, as do Q3_K's and IQ4_XS's.
  const std::pair<WeightFormat, double> file_bits[] = {
      {formats::kQ4_0, 4.5},    {formats::kQ5_1, 6},
      {formats::kQ8_0, 8.5},    {formats::kQ2_K, 2.625},
      {formats::kQ3_K, 3.4375}, {formats::kQ4_K, 4.5},
      {formats::kQ5_K, 5.5},    {formats::kQ6_K, 6.5625},
      {formats::kIq4Xs, 4.25},  {{.bits = 4, .group = 32, .shift = formats::zero}, 4.625}};
  for (const auto& [format, bits] : file_bits) {
    const auto packed = static_cast<double>(TilePacker(format, 1024).tile_bytes());
    EXPECT_LE(8 * packed / (TilePacker::kRows * 1024), 1.1 * bits) << bits;
  }
}

TEST(TilePacker, RefusesWhatTheKernelsWouldGetWrong) {
  EXPECT_THROW(TilePacker({.bits = 6, .group = 16}, 64), Error);

  const WeightFormat fp8{.values = formats::e4m3, .scale_type = Dtype::f32};
  const TilePacker packer(fp8, 64);
  std::vector<QuantisedRow> rows(TilePacker::kRows, {fp8, 64});
  std::vector<std::byte> tile(packer.tile_bytes());
  const auto pack = [&] { packer.pack(std::span(rows).first<TilePacker::kRows>(), tile); };
  EXPECT_NO_THROW(pack());
  rows[9].scales[1] = 300;
  EXPECT_THROW(pack(), Error);
  rows[9].scales[1] = 1;
  rows[3].codes[40] = 0xFF;
  EXPECT_THROW(pack(), Error);
}

}  // namespace
}  // namespace cria::testing
