// The shares of a model, multiplied out in float64, against the whole.

#include "engine/model/split.h"

#include <gmock/gmock.h>

#include "engine/checkpoint/checkpoint.h"
#include "engine/checkpoint/source.h"
#include "tests/support/errors.h"
#include "tests/support/test_data.h"
#include "tests/support/tiny_model.h"

namespace cria::testing {
namespace {

using Values = std::vector<double>;

Values times(const Tensor& matrix, const Values& x) {
  std::vector<float> weights(matrix.size());
  std::vector<int32_t> order;
  if (matrix.quantised) {
    order = matrix.quantised->column_order();
    const RowReader read = matrix.quantised->open();
    QuantisedRow row(matrix.quantised->format, matrix.columns);
    for (size_t index = 0; std::cmp_less(index, matrix.rows); ++index) {
      read(static_cast<int>(index), {&row, 1});
      row.dequantise(matrix.quantised->format,
                     std::span(weights).subspan(index * matrix.columns, matrix.columns));
    }
  } else {
    const Tensor rows = row_major(matrix);
    weights = to_floats({&rows});
  }
  Values y(matrix.rows);
  for (size_t i = 0; i < weights.size(); ++i) {
    const auto column = static_cast<int>(i % matrix.columns);
    const int input = order.empty() ? column : order[column];
    if (input != Quantised::kNoInput) y[i / matrix.columns] += weights[i] * x.at(input);
  }
  return y;
}

Values affine(const Linear& linear, const Values& x) {
  Values y = times(linear.weight, x);
  for (size_t i = 0; const float bias : to_floats({&linear.bias})) y.at(i++) += bias;
  return y;
}

/// What the first layer's last matmuls give, with products in place of attention and activation. So
/// each query must meet its own key and value, and each gate its own up and down.
Values first_layer(const Model& model) {
  Values x(model.hidden_size());
  for (size_t i = 0; i < x.size(); ++i) x[i] = std::sin(static_cast<double>(i * i));

  const Attention& attention = *model.blocks_of<Attention>().front();
  Values heads = affine(attention.query, x);
  const Values keys = affine(attention.key, x);
  const Values values = affine(attention.value, x);
  const size_t size = attention.heads.head_dim;
  for (size_t i = 0; i < heads.size(); ++i) {
    const size_t own = i / size / attention.heads.group() * size + i % size;
    heads[i] *= keys.at(own) + 2 * values.at(own);
  }

  const Mlp& mlp = *model.blocks_of<Mlp>().front();
  Values hidden = affine(mlp.up, x);
  for (size_t i = 0; const double gate : affine(mlp.gate, x)) hidden.at(i++) *= gate;
  Values both = times(attention.output.weight, heads);
  std::ranges::copy(times(mlp.down.weight, hidden), std::back_inserter(both));
  return both;
}

void expect_shares_add_up(const std::filesystem::path& path, int count) {
  SCOPED_TRACE(path.filename().string() + " in " + std::to_string(count));
  const Model model = read_checkpoint(*open_source(path)).model;
  Values sum(size_t{2} * model.hidden_size());
  for (int rank = 0; rank < count; ++rank) {
    const Model share = share_of(model, rank, count);
    for (size_t i = 0; const double term : first_layer(share)) sum.at(i++) += term;
  }
  EXPECT_THAT(sum, ::testing::Pointwise(::testing::DoubleNear(1e-8), first_layer(model)));
}

TEST(Shares, AddUpToTheWholeInEveryFormat) {
  for (const char* name : {"awq", "auto_gptq", "gptq_v1", "gptq_v2", "fp8_block", "fp8_scalar",
                           "compressed_packed", "compressed_bytes", "compressed_order"}) {
    expect_shares_add_up(test_data() / "packed" / name, 2);
  }
  const std::filesystem::path parity = test_data() / "parity";
  for (const int count : {2, 4}) {
    expect_shares_add_up(parity / "gguf/qwen3_every_type.gguf", count);
    expect_shares_add_up(parity / "gguf/llama_q4_k_m.gguf", count);
  }
  for (const int count : {1, 2, 3, 4, 6}) expect_shares_add_up(parity / "tiny_twelve_heads", count);
  expect_shares_add_up(parity / "gguf/tiny_llama_biases.gguf", 2);

  ModelShape transposed = tiny_gpt2_shape();
  transposed.hidden_size = 128;
  transposed.attention = {2, 2, 64};
  expect_shares_add_up(TinyModel(transposed).save(), 2);
}

TEST(Shares, OfLlama70bOnEightHoldAnEighthOfItsLayers) {
  ModelShape shape = bench::named_shape("llama-3.1-8b");
  shape.hidden_size = 8192;
  shape.intermediate_size = 28672;
  shape.attention = {64, 8, 128};
  const Model model = bench::made_up_checkpoint(config_json(shape)).model;
  const Model share = share_of(model, 5, 8);
  EXPECT_EQ(share.blocks_of<Attention>().back()->heads, (HeadShape{8, 1, 128}));
  EXPECT_EQ(share.blocks_of<Mlp>().back()->down.weight.columns, 3584);
  EXPECT_THAT([&] { return share_of(model, 0, 3); },
              fails_with(ErrorCode::unsupported, "must divide its 64 query heads"));
}

}  // namespace
}  // namespace cria::testing
