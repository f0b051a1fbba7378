// One model on several GPUs, against transformers and against the plain ways of decoding.

#include "tests/support/several_gpus.h"

#include "engine/backend/backend.h"
#include "tests/engine/backend/parity.h"
#include "tests/engine/engine_test.h"
#include "tools/bench/random_model.h"

namespace cria::testing {
namespace {

class Split : public ::testing::TestWithParam<int> {
 protected:
  void SetUp() override {
    if (!has_gpus(GetParam())) GTEST_SKIP() << "too few GPUs";
  }

  static Engine open(const std::filesystem::path& model, EngineOptions options = {}) {
    options.device = first_gpus(GetParam());
    options.max_batch = 8;
    options.kv_tokens = 512;
    return Engine(parity_data() / model, options);
  }

  static void expect_tiny_parity(const std::string& name) {
    SCOPED_TRACE(name);
    Engine engine = open(name);
    expect_parity(engine, name + ".json", kTinyOnGpu);
    EXPECT_GT(engine.statistics().graph_launches, 0);
  }

  static void expect_quantised_parity(const std::string& name) {
    SCOPED_TRACE(name);
    Engine engine = open("gguf/" + name + ".gguf");
    expect_parity(engine, "gguf/" + name + ".json", kQuantisedOnGpu);
  }
};

using SplitInTwo = Split;
using SplitInMany = Split;

TEST_P(Split, ADenseModelMatchesTransformers) { expect_tiny_parity("tiny_twelve_heads"); }
TEST_P(Split, ExpertsMatchTransformers) { expect_tiny_parity("tiny_mixtral_four_heads"); }
TEST_P(Split, ExpertsBesideAnMlpMatchTransformers) { expect_tiny_parity("tiny_gemma4_four_heads"); }
TEST_P(Split, AQuantisedModelMatchesTransformers) { expect_quantised_parity("llama_q4_k_m"); }

TEST_P(Split, BeamsMatchTransformers) {
  Engine engine = open("tiny_twelve_heads");
  expect_beam_parity(engine, "tiny_twelve_heads_beams.json", kBeamsOnGpu);
}

TEST_P(Split, DraftsMatchTransformers) {
  const std::filesystem::path model = parity_data() / "tiny_twelve_heads";
  Engine engine = open(model, {.draft = model, .draft_tokens = 3});
  expect_parity(engine, "tiny_twelve_heads.json", kTinyOnGpu);
  EXPECT_GT(engine.statistics().accepted_tokens, 20);
}

TEST_P(Split, ConstraintsGiveWhatTheyGiveOnTheCpu) {
  Request request = greedy("Once upon a time,", 12);
  request.ignore_eos = false;
  request.regex = "[a-f]{4}-[0-9]{4}";
  const Result result = open("tiny_twelve_heads").generate(request);
  EXPECT_THAT(result.choices[0].text, ::testing::MatchesRegex("[a-f]{4}-[0-9]{4}"));
  Engine on_cpu(parity_data() / "tiny_twelve_heads", {.device = "cpu"});
  EXPECT_EQ(result.choices[0].tokens, on_cpu.generate(request).choices[0].tokens);
}

TEST_P(SplitInTwo, LayerEmbeddingsAndSharedCaches) { expect_tiny_parity("tiny_gemma4"); }
TEST_P(SplitInTwo, QuantisedExperts) { expect_quantised_parity("qwen3_moe_q4_k_m"); }
TEST_P(SplitInTwo, FusedQuantisedTensors) { expect_quantised_parity("phi3_q5_0"); }

TEST_P(SplitInTwo, InterleavedHeads) {
  Engine engine = open("gguf/tiny_llama_biases.gguf");
  expect_parity(engine, "tiny_llama_biases.json", kTinyOnGpu);
}

TEST_P(SplitInTwo, QuantisedSafetensors) {
  for (const char* name : {"awq", "gptq_v1", "compressed_order", "fp8_block"}) {
    SCOPED_TRACE(name);
    const std::filesystem::path folder = test_data() / "packed" / name;
    const JsonDocument expected = JsonDocument::read(folder / "expected.json");
    const Result result =
        open(folder).generate(Request{.prompt = expected.root().require<std::vector<Token>>("ids"),
                                      .max_tokens = 1,
                                      .logprobs = 0,
                                      .echo = true});
    const auto logprobs = expected.root().require<std::vector<double>>("logprobs");
    double error = 0;
    for (size_t i = 0; i < logprobs.size(); ++i) {
      error += std::fabs(result.prompt_logprobs.at(i + 1).value() - logprobs[i]);
    }
    EXPECT_LT(error / static_cast<double>(logprobs.size()), kTinyOnGpu.mean_logprob);
  }
}

TEST_P(SplitInMany, ReproducibleResultsDoNotDependOnTheBatch) {
  Engine engine = open("tiny_twelve_heads", {.prefix_cache = false, .reproducible = true});
  Request request = nucleus("Once upon a time,", 6, 1);
  request.logprobs = 0;
  request.echo = true;
  const Result alone = engine.generate(request);
  const std::vector<Request> batch = {nucleus("Another prompt comes first.", 9, 2), request};
  expect_same_bits(engine.generate(batch).back(), alone);

  Engine on_cpu(parity_data() / "tiny_twelve_heads", {.device = "cpu"});
  EXPECT_NEAR(alone.prompt_logprobs.back().value(),
              on_cpu.generate(request).prompt_logprobs.back().value(), 0.01);
}

std::string on_so_many(const ::testing::TestParamInfo<int>& instance) {
  return fmt::format("cuda_{}", instance.param);
}

INSTANTIATE_TEST_SUITE_P(, Split, ::testing::Values(2, 4), on_so_many);
INSTANTIATE_TEST_SUITE_P(, SplitInTwo, ::testing::Values(2), on_so_many);
INSTANTIATE_TEST_SUITE_P(, SplitInMany, ::testing::Values(3, 4), on_so_many);

class GroupOfOne : public DeviceTest {};

// It is all that a machine with one card can show of NCCL.
TEST_P(GroupOfOne, GivesTheLogitsOfThePlainPath) {
  const Checkpoint checkpoint = bench::lively_checkpoint(tiny_shape());
  const auto logits = [&](bool is_group) {
    std::string ignored;
    const std::unique_ptr<Backend> backend =
        open_backend("cuda", checkpoint,
                     {.kv_tokens = 16, .is_group_of_one = is_group, .token_limit = 301}, ignored);
    Step step;
    step.add_sequence(0, 1, std::vector{0});
    step.tokens = {7};
    step.add_row({.mode = SampleMode::greedy});
    step.overlaps = false;
    StepResult result;
    backend->launch(step);
    backend->collect(result);
    EXPECT_EQ(backend->counts().graph_launches, 1);
    return backend->inspect(0).logits;
  };
  try {
    EXPECT_EQ(logits(true), logits(false));
  } catch (const Error& error) {
    if (simulated() || !std::string_view(error.what()).starts_with("several GPUs need NCCL")) throw;
    GTEST_SKIP() << error.what();
  }
}

INSTANTIATE_TEST_SUITE_P(, GroupOfOne, ::testing::Values("cuda"),
                         [](const auto& instance) { return instance.param; });

TEST(DeviceLists, ThatCannotWorkAreRefusedByName) {
  const auto refuses = [](const EngineOptions& options, const std::string& words) {
    EXPECT_THAT([&] { return Engine(parity_data() / "tiny_llama", options); },
                fails_with(ErrorCode::invalid_option, words));
  };
  refuses({.device = "cuda:0,1,0"}, "name GPU 0 only once");
  refuses({.device = "cuda:0,1,2,3,4,5,6,7,8"}, "at most 8 GPUs");
  refuses({.device = "cuda:0,1", .offload = true}, "offload does not work with several GPUs");
  for (const char* device : {"cuda:", "cuda:0,", "cuda:,1", "cuda:0,cuda:1"}) {
    refuses({.device = device}, "a list such as cuda:0,1");
  }
}

}  // namespace
}  // namespace cria::testing
