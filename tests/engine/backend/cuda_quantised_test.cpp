// Whole models with quantised weights on the GPU, beside the CPU on the same weights in floats.

#include <algorithm>
#include <cmath>
#include <fstream>
#include <numeric>

#include "cria/estimate.h"
#include "engine/backend/backend.h"
#include "tests/support/devices.h"
#include "tests/support/random.h"
#include "tests/support/temp_folder.h"
#include "tests/support/test_data.h"
#include "tools/bench/plain_pages.h"
#include "tools/bench/random_model.h"
#include "tools/bench/random_quantised.h"

namespace cria::testing {
namespace {

using LogitRows = std::vector<std::vector<float>>;
using Recipes = std::vector<bench::MatrixRecipe>;

Tensor dequantised(const Tensor& tensor) {
  if (!tensor.quantised) return tensor;
  const WeightFormat& format = tensor.quantised->format;
  std::vector<QuantisedRow> rows(tensor.rows, {format, tensor.columns});
  tensor.quantised->open()(0, rows);
  const std::vector<int32_t> order = tensor.quantised->column_order();
  const auto values = std::make_shared<std::vector<float>>(tensor.size());
  std::vector<float> sorted(tensor.columns);
  for (int row = 0; row < tensor.rows; ++row) {
    rows[row].dequantise(format, sorted);
    for (int i = 0; i < tensor.columns; ++i) {
      (*values)[row * tensor.columns + (order.empty() ? i : order[i])] = sorted[i];
    }
  }
  return {{values, reinterpret_cast<const std::byte*>(values->data())},
          Dtype::f32,
          tensor.rows,
          tensor.columns};
}

bench::ModelShape quantisable_shape(int hidden_size, int intermediate_size) {
  return {.vocab_size = 301,
          .hidden_size = hidden_size,
          .intermediate_size = intermediate_size,
          .layers = 1,
          .attention = {4, 1, 64},
          .max_context = 512};
}

class QuantisedOnCuda : public DeviceTest {
 protected:
  struct Run {
    std::vector<int> steps;  // the tokens in each
    bool reproducible = false;
    std::string tuning;
  };

  /// Recipes are for the embedding, then q, k, v, output, gate, up and down, then the head.
  void make_model(const bench::ModelShape& shape, const Recipes& recipes) {
    checkpoint_ = bench::lively_checkpoint(shape);
    bench::quantise_at_random(checkpoint_.model, recipes);
  }

  [[nodiscard]] LogitRows on_gpu(const Run& run) const { return logits("cuda", checkpoint_, run); }

  void expect_the_cpus_logits(const Run& run) const {
    Checkpoint plain = checkpoint_;
    bench::change_matrices(plain.model, dequantised);
    const LogitRows expected = logits("cpu", plain, {run.steps});
    const LogitRows found = on_gpu(run);
    for (size_t row = 0; row < expected.size(); ++row) {
      double errors = 0;
      double squares = 0;
      for (size_t i = 0; i < expected[row].size(); ++i) {
        errors += std::pow(found[row][i] - expected[row][i], 2);
        squares += std::pow(expected[row][i], 2);
      }
      // From rounding weights and activations to f16: up to 3e-3, as measured.
      ASSERT_LT(std::sqrt(errors / squares), 8e-3) << "token " << row;
    }
  }

  /// By each of our matmuls, with and without the buffers that cuBLAS brings, and by cuBLAS.
  void expect_the_cpus_logits_on_every_path() const {
    expect_the_cpus_logits({.steps = {18, 5, 3, 1}, .reproducible = true});
    expect_the_cpus_logits({.steps = {7, 1}, .tuning = "own_tokens=0"});
  }

 private:
  static LogitRows logits(std::string_view device, const Checkpoint& checkpoint, const Run& run) {
    const int vocab_size = checkpoint.model.vocab_size();
    const int most = std::ranges::max(run.steps);
    std::string ignored;
    const std::unique_ptr<Backend> backend = open_backend(device, checkpoint,
                                                          {.dtype = Dtype::f16,
                                                           .max_batch = most,
                                                           .kv_tokens = 128,
                                                           .max_step_tokens = most,
                                                           .reproducible = run.reproducible,
                                                           .token_limit = vocab_size},
                                                          ignored);
    if (!run.tuning.empty()) backend->set_trial({.tuning = run.tuning});
    const std::vector<int32_t> tokens = Random(1).tokens(128, vocab_size);
    std::vector<int32_t> pages(128 / kPageTokens);
    std::iota(pages.begin(), pages.end(), 0);
    LogitRows rows;
    for (const int count : run.steps) {
      const auto first = static_cast<int>(rows.size());
      Step step{.overlaps = false};
      step.add_sequence(first, count, pages);
      for (int i = 0; i < count; ++i) {
        step.tokens.push_back(tokens[first + i]);
        step.add_row({.mode = SampleMode::skip});
      }
      StepResult result;
      backend->launch(bench::in_every_group(step, backend->info().capacity));
      backend->collect(result);
      for (int i = 0; i < count; ++i) rows.push_back(backend->inspect(i).logits);
    }
    return rows;
  }

  Checkpoint checkpoint_;
};

TEST_P(QuantisedOnCuda, Q4KMGivesTheCpusLogits) {
  bench::ModelShape shape = quantisable_shape(256, 512);
  shape.attention_bias = shape.mlp_bias = true;
  make_model(
      shape,
      {{"Q4_K"}, {"Q4_K"}, {"Q4_K"}, {"Q6_K"}, {"Q4_K"}, {"Q4_K"}, {"Q4_K"}, {"Q6_K"}, {"Q6_K"}});
  expect_the_cpus_logits_on_every_path();
}

TEST_P(QuantisedOnCuda, TensorsThatCannotShareAMatmulGiveTheCpusLogits) {
  bench::ModelShape shape = quantisable_shape(96, 160);
  shape.attention_bias = shape.mlp_bias = true;
  make_model(shape, {{}, {"Q5_0"}, {}, {"Q8_0"}, {"Q2_K"}, {"Q4_1"}, {"FP8"}, {}, {"IQ4_NL"}});
  expect_the_cpus_logits_on_every_path();
}

TEST_P(QuantisedOnCuda, ColumnsInAnOrderOfTheirOwnGiveTheCpusLogits) {
  bench::ModelShape shape = quantisable_shape(160, 288);
  shape.tied_embeddings = true;
  // Tensors that read one input share an order, and then they do not.
  make_model(shape, {{"AWQ", 1}});
  expect_the_cpus_logits_on_every_path();
  make_model(shape, {{"AWQ", 1}, {"GPTQ8", 2}, {"AWQ"}, {"AWQ", 3}});
  expect_the_cpus_logits_on_every_path();
}

TEST_P(QuantisedOnCuda, APlanReadsNoOrderOfColumns) {
  // As in a preview, where all but the header reads as zeros.
  const TempFolder folder;
  std::filesystem::copy(test_data() / "packed" / "gptq_v1", folder.path());
  const std::filesystem::path file = folder.path() / "model.safetensors";
  const uintmax_t size = std::filesystem::file_size(file);
  uint64_t header_bytes = 0;
  std::ifstream(file).read(reinterpret_cast<char*>(&header_bytes), sizeof(header_bytes));
  std::filesystem::resize_file(file, sizeof(header_bytes) + header_bytes);
  std::filesystem::resize_file(file, size);
  EXPECT_TRUE(estimate(folder.path(), {.device = "cuda"}).fits);
}

TEST_P(QuantisedOnCuda, Qwen3AndGpt2GiveTheCpusLogits) {
  bench::ModelShape shape = quantisable_shape(128, 96);
  shape.architecture = "qwen3";
  shape.attention = {2, 1, 128};
  make_model(shape, {{"Q5_0"}, {"Q8_0"}});
  expect_the_cpus_logits_on_every_path();
  shape.architecture = "gpt2";
  shape.attention = {2, 2, 64};
  shape.tied_embeddings = true;
  make_model(shape, {{"Q5_1"}, {"W4A16", 1}, {"Q4_0"}, {"Q4_0"}, {"Q8_0"}});
  expect_the_cpus_logits_on_every_path();
}

TEST_P(QuantisedOnCuda, CublasTakesLargeMatricesInSlices) {
  // Steps this short leave room to expand 1,024 rows at once.
  bench::ModelShape shape = quantisable_shape(256, 544);
  shape.attention = {8, 8, 64};
  shape.vocab_size = 1031;
  make_model(shape, {{"Q4_0"}});
  expect_the_cpus_logits({.steps = {8}, .tuning = "own_tokens=0"});
}

TEST_P(QuantisedOnCuda, HeadsOfOtherSizesGiveTheCpusLogitsAndNoSliceCutsOne) {
  for (const HeadShape& heads : {HeadShape{2, 1, 16}, {14, 2, 80}, {3, 1, 512}}) {
    bench::ModelShape shape = quantisable_shape(256, 96);
    shape.attention = heads;
    make_model(shape,
               {{"Q4_0"}, {"Q4_K"}, {"Q8_0"}, {"Q6_K"}, {"Q4_0"}, {"Q4_0"}, {"Q4_0"}, {"Q4_0"}});
    expect_the_cpus_logits({.steps = {6, 1}});
    expect_the_cpus_logits({.steps = {4}, .tuning = "own_tokens=0"});
  }
}

TEST_P(QuantisedOnCuda, ReproducibleGivesTheSameBitsInAnySteps) {
  bench::ModelShape shape = quantisable_shape(256, 256);
  shape.layers = 2;
  // The first layer is Q4_K_M's, and the second takes the routes of more launches.
  make_model(shape, {{"Q6_K"},
                     {"Q4_K"},
                     {"Q4_K"},
                     {"Q6_K"},
                     {"Q4_K"},
                     {"Q4_K"},
                     {"Q4_K"},
                     {"Q6_K"},
                     {"AWQ", 1},
                     {},
                     {"Q5_K"},
                     {"AWQ", 2},
                     {"Q3_K"},
                     {"IQ4_XS"},
                     {"GPTQ8", 3}});
  EXPECT_TRUE(on_gpu({{70}, true}) == on_gpu({{1, 2, 4, 9, 20, 33, 1}, true}));
}

INSTANTIATE_TEST_SUITE_P(, QuantisedOnCuda, ::testing::Values("cuda"),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace cria::testing
