// What the routed families and Gemma 4 make of their settings and tensors. parity_test.cpp has
// their results.

#include <functional>

#include "engine/backend/cache_layout.h"
#include "engine/backend/cpu/cpu_backend.h"
#include "engine/checkpoint/source.h"
#include "tests/engine/engine_test.h"
#include "tests/support/gguf_editor.h"
#include "tests/support/reference_model.h"
#include "tests/support/test_data.h"
#include "tools/bench/plain_pages.h"

namespace cria::testing {
namespace {

Checkpoint tiny_checkpoint(const std::string& name) {
  return read_checkpoint(*open_source(test_data() / "parity" / name));
}

/// The mean distance from transformers' logprobs, over the short prompt.
double distance_from_record(const std::string& name, const Checkpoint& checkpoint) {
  const JsonDocument record = JsonDocument::read(test_data() / "parity" / (name + ".json"));
  const JsonView expected = record.root().at("cases").item(0);
  const auto logprobs = expected.require<std::vector<double>>("prompt_logprobs");
  const auto ids = expected.require<std::vector<Token>>("prompt_ids");
  Step step;
  step.overlaps = false;
  step.add_sequence(0, static_cast<int>(logprobs.size()), std::vector<int32_t>{0});
  for (size_t i = 0; i < logprobs.size(); ++i) {
    step.tokens.push_back(ids[i]);
    step.add_row({.mode = SampleMode::skip});
  }
  const auto backend = open_cpu_backend(
      checkpoint, {.dtype = Dtype::f16, .kv_tokens = 64, .threads = 1, .token_limit = 256});
  StepResult result;
  backend->launch(bench::in_every_group(step, backend->info().capacity));
  backend->collect(result);
  double sum = 0;
  for (size_t i = 0; i < logprobs.size(); ++i) {
    const std::vector<float> logits = backend->inspect(static_cast<int>(i)).logits;
    sum += std::fabs(log_softmax({logits.begin(), logits.end()})[ids[i + 1]] - logprobs[i]);
  }
  return sum / static_cast<double>(logprobs.size());
}

/// Each of `changes` is tried alone, on every block of its kind.
template <class Kind>
void expect_each_matters(const std::string& name,
                         const std::vector<std::function<void(Kind&)>>& changes) {
  constexpr double kTolerance = 0.0015;  // the parity tests'
  EXPECT_LT(distance_from_record(name, tiny_checkpoint(name)), kTolerance);
  for (size_t index = 0; index < changes.size(); ++index) {
    Checkpoint checkpoint = tiny_checkpoint(name);
    for (Layer& layer : checkpoint.model.layers) {
      for (Block& block : layer) {
        if (auto* kind = std::get_if<Kind>(&block)) changes[index](*kind);
      }
    }
    EXPECT_GT(distance_from_record(name, checkpoint), 2 * kTolerance)
        << name << ", change " << index;
  }
}

void flatten(Norm& norm) { norm.gain = filled_vector(norm.gain.columns, norm.gain.multiplier); }

TEST(Families, Gemma4sRecordsDependOnWhatNoSettingSwitches) {
  expect_each_matters<Attention>("tiny_gemma4",
                                 {[](auto& block) { block.normalises_values = false; },
                                  [](auto& block) { block.score_multiplier.reset(); },
                                  [](auto& block) { block.rope->divisors.clear(); }});
  expect_each_matters<LayerEmbeddings>("tiny_gemma4",
                                       {[](auto& block) { block.token_multiplier = 0; },
                                        [](auto& block) { block.projection_multiplier = 1; },
                                        [](auto& block) { flatten(block.norm); }});
  expect_each_matters<LayerInput>("tiny_gemma4", {[](auto& block) { block.layer = 0; },
                                                  [](auto& block) { block.residual_gain = {}; }});
  expect_each_matters<Mlp>("tiny_gemma4_unified", {[](auto& block) { block.residual_gain = {}; }});
  expect_each_matters<Experts>(
      "tiny_gemma4_routed",
      {[](auto& block) { block.router_norm = {}; }, [](auto& block) { block.expert_gains = {}; },
       [](auto& block) { flatten(block.shared->routed_norm); },
       [](auto& block) { flatten(block.shared->mlp.output_norm); },
       [](auto& block) { block.shared->residual_gain = {}; }});
}

TEST(Families, LayersThatShareKeysTakeNoCache) {
  // Two of four layers have their own: one head of 32, and one of 64.
  EXPECT_EQ(CacheLayout(tiny_checkpoint("tiny_gemma4").model, {}).token_bytes(),
            (32 + 64) * 2 * sizeof(Bits16));
}

TEST(Families, Qwen3_30BHasItsPublishedSize) {
  const Model model =
      bench::made_up_checkpoint(config_json(bench::named_shape("qwen3-30b-a3b"))).model;
  // The model card's 30.5 billion, of which 3.3 are active. That counts the embedding's 0.31.
  EXPECT_NEAR(static_cast<double>(model.parameters()), 30.5e9, 0.05e9);
  EXPECT_NEAR(static_cast<double>(model.active_bytes()) / 2 + 0.31e9, 3.3e9, 0.06e9);
}

TEST(Families, SettingsThatCannotRunAreRefusedByName) {
  const auto refused = [](const char* family, const char* keys, ErrorCode code, const char* text) {
    ModelShape shape = tiny_shape();
    shape.architecture = family;
    shape.routing = {.experts = 4, .chosen = 2};
    shape.more_keys = keys;
    EXPECT_THAT([&] { return bench::made_up_checkpoint(config_json(shape)); },
                fails_with(code, text));
  };
  constexpr ErrorCode kInvalid = ErrorCode::invalid_checkpoint;
  constexpr ErrorCode kUnsupported = ErrorCode::unsupported;
  refused("mixtral", R"({"num_experts_per_tok": 5})", kInvalid,
          "num_experts_per_tok must be from 1 to 4");
  refused("qwen3_moe", R"({"num_experts": 5000})", kInvalid, "num_experts must be from 1 to 1024");
  refused("qwen3_moe", R"({"hidden_act": "relu"})", kUnsupported, "hidden_act");
  refused("gemma4_text", R"({"use_bidirectional_attention": "all"})", kUnsupported,
          "bidirectional");
  refused("gemma4_text", R"({"per_layer_config": {"0": {"rms_norm_eps": 1}}})", kUnsupported,
          "rms_norm_eps");
  refused("gemma4_text", R"({"per_layer_config": {"9": {}}})", kInvalid,
          "not the number of a layer");
  refused("gemma4_text", R"({"num_kv_shared_layers": 1})", kInvalid, "no earlier one like it");
  refused("gemma4_text", R"({"vocab_size_per_layer_input": 8})", kInvalid, "less than vocab_size");
}

TEST(Families, ALayersExpertsMustBeQuantisedAlike) {
  ModelShape shape = tiny_shape();
  shape.architecture = "mixtral";
  shape.routing = {.experts = 4, .chosen = 2};
  const auto one_differs = [](const std::string& name, int rows, int columns) {
    Tensor tensor = bench::shape_only(name, rows, columns);
    if (name.ends_with("experts.2.up_proj.weight"))
      tensor.quantised = std::make_shared<Quantised>();
    return tensor;
  };
  EXPECT_THAT([&] { return bench::made_up_checkpoint(config_json(shape), one_differs); },
              fails_with(ErrorCode::unsupported, "experts.2 is not quantised as"));
}

/// As in the first files of Mixtral, which are still the most downloaded.
TEST(Families, AGgufMayHoldItsExpertsOneByOne) {
  GgufEditor file(test_data() / "parity/gguf/tiny_mixtral.gguf");
  for (const auto& [name, stack] : std::map(file.tensors)) {
    const size_t end = name.find("_exps");
    if (end == std::string::npos) continue;
    file.erase_tensor(name);
    const size_t bytes = stack.data.size() / stack.dimensions[2];
    for (size_t index = 0; index < stack.dimensions[2]; ++index) {
      auto& one = file.tensors[name.substr(0, end) + "." + std::to_string(index) + ".weight"] =
          stack;
      one.dimensions[2] = 1;
      one.data = stack.data.substr(index * bytes, bytes);
    }
  }
  const TempFolder folder;
  folder.write("model", file.contents());
  EXPECT_LT(
      distance_from_record("tiny_mixtral", read_checkpoint(*open_source(folder.path() / "model"))),
      0.0015);
}

TEST(Families, QuantisingLeavesTheRoutersAlone) {
  ModelShape shape = tiny_shape();
  shape.architecture = "gemma4_text";
  shape.hidden_size = shape.intermediate_size = 64;
  shape.routing = {.experts = 4, .chosen = 4};  // so that no near tie can change a route
  shape.more_keys = R"({"enable_moe_block": true, "hidden_size_per_layer_input": 32,
                        "global_head_dim": 32, "vocab_size_per_layer_input": 512})";
  TinyModel model(shape);
  const Model quantised = read_checkpoint(*open_source(model.save()), "int8").model;
  const Experts& block = *quantised.blocks_of<Experts>().front();
  EXPECT_FALSE(block.router.quantised);
  EXPECT_TRUE(block.experts.back().down.quantised);
  EXPECT_TRUE(quantised.blocks_of<LayerEmbeddings>().front()->tokens.quantised);

  Request request = greedy("The quick brown fox", 1);
  request.echo = true;
  request.logprobs = 0;
  const auto logprobs = [&](const char* format) {
    return Engine(model.folder.path(), {.device = "cpu", .quantize = format})
        .generate(request)
        .prompt_logprobs;
  };
  const auto exact = logprobs("");
  const auto rounded = logprobs("int8");
  for (size_t i = 1; i < exact.size(); ++i) EXPECT_NEAR(rounded[i].value(), exact[i].value(), 0.3);
}

}  // namespace
}  // namespace cria::testing
