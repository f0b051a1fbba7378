// Steps made by hand, and the logits that they give.

#include "engine/backend/backend.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "tests/support/devices.h"
#include "tests/support/random.h"
#include "tests/support/reference_model.h"
#include "tools/bench/plain_pages.h"

namespace cria::testing {
namespace {

using Logits = std::vector<std::vector<float>>;

/// Positions [first, end) of a sequence.
struct Piece {
  const std::vector<Token>& tokens;
  std::vector<int32_t> pages;
  int first;
  int end;
};

std::vector<int32_t> page_run(int first, int count) {
  std::vector<int32_t> pages(count);
  std::iota(pages.rbegin(), pages.rend(), first);
  return pages;
}

/// Asks for logits after every token.
Step make_step(const std::vector<Piece>& pieces) {
  Step step{.overlaps = false};
  for (const Piece& piece : pieces) {
    step.add_sequence(piece.first, piece.end - piece.first, piece.pages);
    for (int position = piece.first; position < piece.end; ++position) {
      step.logit_tokens.push_back(static_cast<int>(step.tokens.size()));
      step.tokens.push_back(piece.tokens[position]);
      step.rows.push_back({.mode = SampleMode::score});
    }
  }
  return step;
}

Logits run(Backend& backend, const Step& step) {
  StepResult result;
  backend.launch(bench::in_every_group(step, backend.info().capacity));
  backend.collect(result);
  Logits logits;
  for (int row = 0; row < std::ssize(step.rows); ++row)
    logits.push_back(backend.inspect(row).logits);
  return logits;
}

/// Runs a sequence in steps of these sizes, the last repeated.
Logits run_in_steps(Backend& backend, const std::vector<Token>& tokens,
                    const std::vector<int>& sizes) {
  const auto length = static_cast<int>(tokens.size());
  const std::vector<int32_t> pages = page_run(1, ceil_div(length, kPageTokens));
  Logits all;
  for (size_t index = 0; std::ssize(all) < length; ++index) {
    const auto first = static_cast<int>(all.size());
    const int end = std::min(length, first + sizes[std::min(index, sizes.size() - 1)]);
    std::ranges::move(run(backend, make_step({{tokens, pages, first, end}})),
                      std::back_inserter(all));
  }
  return all;
}

/// The root-mean-square error of each row.
template <class Rows>
Doubles row_errors(const Rows& logits, const std::vector<Doubles>& expected) {
  Doubles errors;
  for (size_t row = 0; row < expected.size(); ++row) {
    double squares = 0;
    for (size_t i = 0; i < expected[row].size(); ++i) {
      squares += std::pow(logits[row][i] - expected[row][i], 2);
    }
    errors.push_back(std::sqrt(squares / static_cast<double>(expected[row].size())));
  }
  return errors;
}

double sum(const Doubles& values) { return std::reduce(values.begin(), values.end()); }

ModelShape wide_heads_shape() {
  ModelShape shape = tiny_shape();
  shape.attention = {4, 2, 128};
  shape.hidden_size = 136;
  shape.tied_embeddings = true;
  shape.rope.theta = 500;
  return shape;
}

/// A Llama with every bias, the gate's included.
ModelShape biased_shape() {
  ModelShape shape = tiny_shape();
  shape.layers = 1;
  shape.attention_bias = shape.mlp_bias = true;
  return shape;
}

class Backends : public DeviceTest {
 protected:
  static std::unique_ptr<Backend> open(const Checkpoint& checkpoint, BackendOptions options) {
    options.token_limit = checkpoint.model.vocab_size();
    std::string ignored;
    return open_backend(GetParam(), checkpoint, options, ignored);
  }

  static std::unique_ptr<Backend> open(const TinyModel& model, Dtype dtype, bool reproducible,
                                       int kv_tokens = 1024, int max_batch = 160) {
    return open(model.checkpoint(), {.dtype = dtype,
                                     .max_batch = max_batch,
                                     .kv_tokens = kv_tokens,
                                     .reproducible = reproducible});
  }

  /// In bf16, through cuBLAS where it is used and through each of our own matmuls.
  static Logits logits_on_every_path(const Checkpoint& checkpoint) {
    const std::vector<Token> tokens = Random(9).tokens(91, checkpoint.model.vocab_size());
    return run_in_steps(*open(checkpoint, {.max_batch = 70, .kv_tokens = 128}), tokens,
                        {70, 17, 3, 1});
  }

  /// The steps' sizes take every matmul path.
  static void expect_float64_logits(const ModelShape& shape) {
    expect_float64_logits(TinyModel(shape));
  }

  static void expect_float64_logits(const TinyModel& model, bool eight_bit_cache = false) {
    const ModelShape& shape = model.shape;
    const std::vector<Token> tokens = Random(1).tokens(140, shape.vocab_size);
    const std::vector<Doubles> expected = reference_logits(model, tokens);
    for (const auto& [dtype, exact] :
         {std::pair{Dtype::f16, false}, {Dtype::bf16, false}, {Dtype::bf16, true}}) {
      if (exact && on_cuda()) continue;
      SCOPED_TRACE(::testing::Message() << name_of(dtype) << ", " << shape.attention.head_dim);
      const std::unique_ptr<Backend> backend =
          open(model.checkpoint(), {.dtype = dtype,
                                    .eight_bit_cache = eight_bit_cache,
                                    .exact_activations = exact,
                                    .max_batch = 160,
                                    .kv_tokens = 1024});
      const Doubles errors =
          row_errors(run_in_steps(*backend, tokens, {70, 35, 17, 9, 5, 3, 1}), expected);
      // The yardstick is float64 itself with 16-bit operands. The exact path has an f16 cache.
      const Doubles unavoidable = row_errors(
          reference_logits(model, tokens, exact ? Dtype::f16 : dtype, eight_bit_cache), expected);
      EXPECT_LT(sum(errors), 1.1 * sum(unavoidable));
      EXPECT_LT(std::ranges::max(errors), 1.5 * std::ranges::max(unavoidable));
    }
  }

  /// The first `prefilled` tokens are never decoded, which saves a simulator's time.
  static void expect_same_bits_in_any_steps(const ModelShape& shape, Dtype dtype, int length,
                                            int prefilled = 1) {
    const TinyModel model(shape);
    const std::vector<Token> tokens = Random(2).tokens(length, shape.vocab_size);
    const Logits whole = run_in_steps(*open(model, dtype, true), tokens, {150});
    EXPECT_TRUE(run_in_steps(*open(model, dtype, true), tokens, {prefilled, 1}) == whole);
    EXPECT_TRUE(run_in_steps(*open(model, dtype, true), tokens, {2, 4, 7, 13, 29, 50}) == whole);
  }

  /// Sequences that share one prompt's pages decode together, each at another position.
  static void expect_same_bits_in_any_batch(const ModelShape& shape) {
    const TinyModel model(shape);
    const std::vector<Token> tokens = Random(3).tokens(140, shape.vocab_size);
    const std::vector<int32_t> pages = page_run(1, 9);
    const std::unique_ptr<Backend> backend = open(model, Dtype::bf16, true);
    const Logits whole = run(*backend, make_step({{tokens, pages, 0, 140}}));
    for (const int count : {3, 6, 20, 70}) {
      std::vector<Piece> pieces;
      for (int position = 140 - count; position < 140; ++position) {
        pieces.push_back({tokens, pages, position, position + 1});
      }
      const Logits together = run(*backend, make_step(pieces));
      EXPECT_TRUE(std::ranges::equal(together, std::span(whole).last(count))) << count;
    }
  }
};

TEST_P(Backends, LogitsEqualFloat64OnEveryMatmulPath) {
  expect_float64_logits(tiny_shape());
  expect_float64_logits(wide_heads_shape());
}

TEST_P(Backends, BiasedLlamaEqualsFloat64) { expect_float64_logits(biased_shape()); }
TEST_P(Backends, Qwen3EqualsFloat64) { expect_float64_logits(tiny_qwen3_shape()); }
TEST_P(Backends, Gpt2EqualsFloat64) { expect_float64_logits(tiny_gpt2_shape()); }

/// Each layer has its own size of head and of cache, window, scale, cap and rotated part.
struct UnlikeLayers : TinyModel {
  static ModelShape four_layers() {
    ModelShape four = tiny_shape();
    four.architecture = "qwen2";
    four.layers = 4;
    four.windows = {37, 0, 37, 0};
    return four;
  }

  UnlikeLayers() : TinyModel(four_layers()) {
    set_attention(0, {.heads = {2, 2, 80}, .soft_cap = 2});
    set_attention(1, {.heads = {2, 1, 96}, .rotated = 24});
    set_attention(2, {.heads = {3, 1, 48}, .scale = 0.05});
    set_attention(3, {.heads = {1, 1, 272}, .soft_cap = 4, .rotated = 64});
  }
};

TEST_P(Backends, LayersWithUnlikeAttentionEqualFloat64) { expect_float64_logits(UnlikeLayers()); }

TEST_P(Backends, AnEightBitCacheErrsNoMoreThanItsRoundingMust) {
  expect_float64_logits(UnlikeLayers(), /*eight_bit_cache=*/true);
  expect_float64_logits(TinyModel(tiny_qwen3_shape()), /*eight_bit_cache=*/true);
}

// As in Qwen2, whose first layer has biases in the hundreds on a few slowly turning dimensions.
TEST_P(Backends, AnEightBitCacheWithstandsOutlyingKeys) {
  TinyModel model(biased_shape());
  const std::vector<Token> tokens = Random(12).tokens(60, model.shape.vocab_size);
  const auto error = [&] {
    const std::unique_ptr<Backend> backend =
        open(model.checkpoint(), {.dtype = Dtype::f16, .eight_bit_cache = true, .kv_tokens = 80});
    return sum(row_errors(run_in_steps(*backend, tokens, {60}), reference_logits(model, tokens)));
  };
  const double usual = error();
  model.tensors["model.layers.0.self_attn.k_proj.bias"].values[63] = 128;
  // The largest of a run is otherwise about 4, so codes alone would be 32 times as coarse.
  EXPECT_LT(error(), 6 * usual);
}

TEST_P(Backends, UnlikeLayersAndAnEightBitCacheGiveTheSameBitsInAnySteps) {
  const UnlikeLayers model;
  const std::vector<Token> tokens = Random(2).tokens(140, model.shape.vocab_size);
  for (const bool eight_bit : {false, true}) {
    const std::unique_ptr<Backend> backend = open(
        model.checkpoint(),
        {.eight_bit_cache = eight_bit, .max_batch = 140, .kv_tokens = 256, .reproducible = true});
    const Logits whole = run_in_steps(*backend, tokens, {140});
    EXPECT_TRUE(run_in_steps(*backend, tokens, {2, 70, 50, 13, 1}) == whole) << eight_bit;
  }
}

// Multiplying by a power of two is exact, so it cannot matter where it is done.
TEST_P(Backends, MultipliersGiveTheBitsOfScaledWeights) {
  for (const bool biased : {false, true}) {
    ModelShape shape = biased_shape();
    shape.attention_bias = shape.mlp_bias = biased;
    TinyModel model(shape);
    Checkpoint multiplied = model.checkpoint();
    const Logits plain = logits_on_every_path(multiplied);
    multiplied.model.embedding.multiplier = 4;
    auto& attention = std::get<Attention>(multiplied.model.layers[0][0]);
    attention.score_multiplier = 1.0 / 16;  // half of the usual
    attention.output_multiplier = 0.25F;
    std::get<Mlp>(multiplied.model.layers[0][1]).output_multiplier = 2;
    multiplied.model.head.multiplier = 0.125F;

    const std::pair<const char*, float> factors[] = {{"embed_tokens", 4},
                                                     {"q_proj", 0.5},
                                                     {"o_proj", 0.25},
                                                     {"down_proj", 2},
                                                     {"lm_head", 0.125}};
    for (auto& [name, tensor] : model.tensors) {
      for (const auto& [module, factor] : factors) {
        if (name.find(module) == std::string::npos) continue;
        for (float& value : tensor.values) value *= factor;
      }
    }
    const Logits logits = logits_on_every_path(multiplied);
    EXPECT_TRUE(logits == logits_on_every_path(model.checkpoint())) << biased;
    EXPECT_FALSE(logits == plain);
  }
}

// With one layer's attention silenced, only the other's RoPE can show.
TEST_P(Backends, EachAttentionBlockHasItsOwnRope) {
  const Rope stretched{.theta = 500, .attention_factor = 1.5};
  const Rope still{.scaling = Rope::Scaling::linear, .factor = 1e30};
  const auto logits_with = [](int silent, const std::array<std::optional<Rope>, 2>& ropes) {
    Checkpoint checkpoint = TinyModel().checkpoint();
    for (int layer = 0; layer < 2; ++layer) {
      auto& attention = std::get<Attention>(checkpoint.model.layers[layer][0]);
      attention.rope = ropes.at(layer);
      if (layer == silent) attention.output_multiplier = 0;
    }
    const std::vector<Token> tokens = Random(10).tokens(21, checkpoint.model.vocab_size());
    return run_in_steps(*open(checkpoint, {.kv_tokens = 64}), tokens, {18, 3});
  };
  const Logits expected = logits_with(0, {stretched, stretched});
  EXPECT_TRUE(logits_with(0, {std::nullopt, stretched}) == expected);
  EXPECT_FALSE(logits_with(0, {stretched, Rope()}) == expected);
  EXPECT_TRUE(logits_with(1, {std::nullopt, stretched}) == logits_with(1, {still, still}));
}

TEST_P(Backends, TheCacheMayHaveAnotherTypeThanTheWeights) {
  if (!on_cuda()) GTEST_SKIP() << "the CPU's cache is always f16";
  const TinyModel model(tiny_qwen3_shape());
  const std::vector<Token> tokens = Random(11).tokens(40, model.shape.vocab_size);
  const std::vector<Doubles> expected = reference_logits(model, tokens);
  const auto error_with = [&](Dtype weights, Dtype cache) {
    const std::unique_ptr<Backend> backend =
        open(model.checkpoint(),
             {.dtype = weights, .cache_dtype = cache, .kv_tokens = 64, .reproducible = true});
    const Logits whole = run_in_steps(*backend, tokens, {40});
    EXPECT_TRUE(run_in_steps(*backend, tokens, {35, 1}) == whole);
    return sum(row_errors(whole, expected));
  };
  // f16 has three more bits of fraction, so each use of it must show.
  const double least = error_with(Dtype::f16, Dtype::f16);
  const double most = error_with(Dtype::bf16, Dtype::bf16);
  for (const double mixed :
       {error_with(Dtype::bf16, Dtype::f16), error_with(Dtype::f16, Dtype::bf16)}) {
    EXPECT_GT(mixed, least);
    EXPECT_LT(mixed, most);
  }
}

TEST_P(Backends, PrefilledWholeOrDecodedTokenByTokenGivesTheSameBits) {
  expect_same_bits_in_any_steps(tiny_shape(), Dtype::bf16, 135);
  expect_same_bits_in_any_steps(wide_heads_shape(), Dtype::f16, 135);
}

TEST_P(Backends, EveryFamilyGivesTheSameBitsPrefilledOrDecoded) {
  expect_same_bits_in_any_steps(biased_shape(), Dtype::f16, 20);
  expect_same_bits_in_any_steps(tiny_gpt2_shape(), Dtype::f16, 20);
  // The window's start passes from the first chunk of 128 keys into the second.
  expect_same_bits_in_any_steps(tiny_qwen3_shape(), Dtype::bf16, 170, simulated() ? 150 : 1);
}

TEST_P(Backends, AWindowWiderThanAChunkGivesTheSameBitsPrefilledOrDecoded) {
  ModelShape shape = tiny_mistral_shape();
  shape.layers = 1;
  shape.windows.resize(1);
  expect_same_bits_in_any_steps(shape, Dtype::bf16, 270, simulated() ? 150 : 1);
}

// Past the columns that the GPU's norm keeps in registers.
TEST_P(Backends, AWideResidualStreamEqualsFloat64AndGivesTheSameBitsInAnySteps) {
  ModelShape shape = biased_shape();
  shape.vocab_size = 200;
  shape.hidden_size = 5128;
  shape.intermediate_size = 8;
  shape.attention = {1, 1, 64};
  const TinyModel model(shape);
  const std::vector<Token> tokens = Random(6).tokens(18, shape.vocab_size);
  const std::unique_ptr<Backend> backend = open(model, Dtype::f16, true);
  const Logits whole = run_in_steps(*backend, tokens, {18});
  EXPECT_TRUE(run_in_steps(*backend, tokens, {9, 5, 3, 1}) == whole);
  const std::vector<Doubles> expected = reference_logits(model, tokens);
  EXPECT_LT(sum(row_errors(whole, expected)),
            1.1 * sum(row_errors(reference_logits(model, tokens, Dtype::f16), expected)));
}

TEST_P(Backends, RowsThatFollowTheSameTokenGetTheSameLogits) {
  const TinyModel model(biased_shape());
  const std::vector<Token> tokens = Random(7).tokens(12, model.shape.vocab_size);
  const std::unique_ptr<Backend> backend = open(model, Dtype::bf16, true);
  Step step = make_step({{tokens, {0}, 0, 12}});
  const Logits each = run(*backend, step);
  step.logit_tokens = {11, 3, 11};
  step.rows.resize(3);
  EXPECT_TRUE(run(*backend, step) == (Logits{each[11], each[3], each[11]}));
}

TEST_P(Backends, NoLaunchSettingChangesABitOfAStep) {
  if (!on_cuda()) GTEST_SKIP() << "only the GPU has launch settings";
  for (const ModelShape& shape : {biased_shape(), tiny_gpt2_shape()}) {
    const TinyModel model(shape);
    const std::vector<Token> tokens = Random(8).tokens(20, shape.vocab_size);
    const std::unique_ptr<Backend> backend = open(model, Dtype::bf16, true);
    const Logits expected = run_in_steps(*backend, tokens, {17, 3});
    for (const char* tuning : {"norm_adds=0", "norm_tokens=0,dependent_launch=0,carveout=-1"}) {
      backend->set_trial({.tuning = tuning});
      EXPECT_TRUE(run_in_steps(*backend, tokens, {17, 3}) == expected) << tuning;
    }
  }
}

// More than the GPU's ring of pinned memory holds, and no multiple of a piece of it.
TEST_P(Backends, ALargeMatrixArrivesWhole) {
  ModelShape shape = tiny_shape();
  shape.vocab_size = 240'001;
  shape.layers = 1;
  shape.tied_embeddings = true;
  const TinyModel model(shape);
  const std::vector<Token> tokens = {shape.vocab_size - 1};
  const Logits logits = run_in_steps(*open(model, Dtype::f16, true, 32, 1), tokens, {1});
  const Doubles expected = reference_logits(model, tokens).front();
  for (size_t i = 0; i < expected.size(); ++i) {
    ASSERT_NEAR(logits[0][i], expected[i], on_cuda() ? 0.01 : 0.004) << i;
  }
}

TEST_P(Backends, NeighboursChangeNoBits) { expect_same_bits_in_any_batch(tiny_shape()); }

TEST_P(Backends, NeighboursChangeNoBitsInAnyFamily) {
  for (const ModelShape& shape : {biased_shape(), tiny_qwen3_shape(), tiny_gpt2_shape()}) {
    SCOPED_TRACE(shape.architecture);
    expect_same_bits_in_any_batch(shape);
  }
}

// Reading a page of NaN would spoil the sums, even with weights of zero.
TEST_P(Backends, PagesBeforeTheWindowAreNotRead) {
  TinyModel model(tiny_mistral_shape());
  model.tensors["model.embed_tokens.weight"].values[300 * model.shape.hidden_size] = NAN;
  const std::vector<Token> spoilt(kPageTokens, 300);
  const std::vector<Token> tokens = Random(5).tokens(300, 300);
  const std::unique_ptr<Backend> backend = open(model, Dtype::bf16, true);
  ASSERT_TRUE(std::isnan(run(*backend, make_step({{spoilt, {0}, 0, kPageTokens}}))[0][0]));
  const Logits whole = run_in_steps(*backend, tokens, {150});

  for (const auto& [first, end] : {std::pair{148, 149}, {180, 200}, {299, 300}, {277, 300}}) {
    std::vector<int32_t> pages = page_run(1, 19);
    std::fill_n(pages.begin(), (first + 1 - model.shape.windows[0]) / kPageTokens, 0);
    EXPECT_TRUE(std::ranges::equal(run(*backend, make_step({{tokens, pages, first, end}})),
                                   std::span(whole).subspan(first, end - first)))
        << first;
  }
}

TEST_P(Backends, SequencesThatShareFarMoreKeysThanTheCacheHoldsDecodeInOneGraph) {
  ModelShape shape = tiny_shape();
  shape.layers = 1;
  const TinyModel model(shape);
  const std::vector<Token> tokens = Random(4).tokens(500, shape.vocab_size);
  const std::unique_ptr<Backend> backend = open(model, Dtype::bf16, true, 528);
  const Logits whole = run_in_steps(*backend, tokens, {125});
  std::vector<Piece> pieces;
  for (int position = 400; position < 500; ++position) {
    pieces.push_back({tokens, page_run(1, 32), position, position + 1});
  }
  EXPECT_TRUE(std::ranges::equal(run(*backend, make_step(pieces)), std::span(whole).last(100)));
  EXPECT_EQ(backend->counts().graph_launches, on_cuda() ? 1 : 0);
}

TEST_P(Backends, AForkedAndCutBackSequenceKeepsItsCacheAndItsHistory) {
  const TinyModel model;
  std::vector<Token> parent(30);
  std::iota(parent.begin(), parent.end(), 0);
  std::vector<Token> child(parent.begin(), parent.begin() + 21);
  child.push_back(200);
  const std::unique_ptr<Backend> backend = open(model, Dtype::bf16, true);
  const Logits alone = run(*backend, make_step({{child, {8, 9}, 0, 22}}));

  run(*backend, make_step({{parent, {3, 1}, 0, 30}}));
  Step step = make_step({{child, {3, 5}, 21, 22}});
  step.copies = {{1, 5}};
  step.rows = {{.mode = SampleMode::greedy, .length = 22, .no_repeat_ngram = 1}};
  EXPECT_TRUE(run(*backend, step).front() == alone.back());
  const std::vector<float> adjusted = backend->inspect(0).adjusted;
  for (int token = 0; token < std::ssize(adjusted); ++token) {
    EXPECT_EQ(adjusted[token] == -INFINITY, token <= 20 || token == 200) << token;
  }
}

TEST_P(Backends, AChosenTokenFeedsTheNextStepWithoutTheHost) {
  const TinyModel model;
  std::vector<Token> tokens = {5, 6, 7};
  const std::unique_ptr<Backend> backend = open(model, Dtype::bf16, true);
  Step first = make_step({{tokens, {0}, 0, 3}});
  first.rows.back() = {.mode = SampleMode::greedy, .slot = 9};
  const std::vector<float> logits = run(*backend, first).back();

  tokens.push_back(token_in_slot(9));
  const Logits fed = run(*backend, make_step({{tokens, {0}, 3, 4}}));
  tokens.back() = static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
  EXPECT_TRUE(fed == run(*backend, make_step({{tokens, {0}, 3, 4}})));
}

CRIA_ON_BOTH_DEVICES(Backends);

}  // namespace
}  // namespace cria::testing
