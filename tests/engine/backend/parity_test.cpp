// The whole engine against values that transformers gave; tests/data/parity has the script.

#include "tests/engine/backend/parity.h"

#include <array>

#include "cria/engine.h"
#include "cria/estimate.h"
#include "cria/hub.h"
#include "engine/base/json.h"
#include "tests/support/devices.h"
#include "tests/support/temp_folder.h"
#include "tests/support/test_data.h"
#include "tools/bench/model_shape.h"

namespace cria::testing {
namespace {

class Parity : public DeviceTest {
 protected:
  static Tolerance tiny_tolerance() {
    return on_cuda() ? kTinyOnGpu : Tolerance{.mean_logprob = kTinyCpuTolerance, .near_tie = 0.004};
  }

  /// `converted` is a GGUF file that was made from the checkpoint, to run in its place.
  static void expect_tiny_parity(const std::string& name, const std::string& converted = "") {
    Engine engine(converted.empty() ? parity_data() / name : parity_data() / "gguf" / converted,
                  {.device = GetParam(), .kv_tokens = 512});
    EXPECT_EQ(engine.info().dtype, "f16");
    expect_parity(engine, name + ".json", tiny_tolerance());
  }

  /// A tiny model's weights under the config.json that the record holds.
  static void expect_variant_parity(const std::string& name, int context, int max_context = 0) {
    const JsonDocument record = JsonDocument::read(parity_data() / (name + ".json"));
    const TempFolder folder;
    std::filesystem::copy(parity_data() / record.root().require<std::string>("weights"),
                          folder.path());
    folder.write("config.json", record.root().at("config").text());
    Engine engine(folder.path(),
                  {.device = GetParam(), .max_context = max_context, .kv_tokens = 512});
    EXPECT_EQ(engine.info().max_context, context);
    expect_parity(engine, name + ".json", tiny_tolerance());
  }

  static void expect_quantised_gguf_parity(const std::string& name) {
    Engine engine(
        parity_data() / "gguf" / (name + ".gguf"),
        {.device = GetParam(), .kv_tokens = 512, .activations = on_cuda() ? "auto" : "f32"});
    expect_parity(
        engine, "gguf/" + name + ".json",
        on_cuda() ? kQuantisedOnGpu : Tolerance{.mean_logprob = 0.002, .near_tie = 0.004});
  }

  static void expect_tiny_beam_parity(const std::string& name) {
    Engine engine(parity_data() / name, {.device = GetParam(), .kv_tokens = 2048});
    expect_beam_parity(engine, name + "_beams.json",
                       on_cuda() ? kBeamsOnGpu : Tolerance{.mean_logprob = 0.004, .near_tie = 0});
  }

  static void expect_real_parity(std::string_view model, const std::string& file,
                                 const Tolerance& tolerance,
                                 decltype(expect_parity) expect = expect_parity) {
    std::filesystem::path folder;
    try {
      folder = hub::resolve(model);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::download || is_set("CRIA_REQUIRE_MODEL")) throw;
      GTEST_SKIP() << error.what();
    }
    const char* activations = on_cuda() || tolerance.bf16_inputs ? "auto" : "f32";
    Engine engine(folder, {.device = GetParam(), .kv_tokens = 1024, .activations = activations});
    expect(engine, file, tolerance);
  }

  /// Most of the error comes from rounding the f32 weights to f16.
  static void expect_gpt2_parity(std::string_view model, const std::string& file,
                                 double mean_logprob,
                                 decltype(expect_parity) expect = expect_parity) {
    if (!is_set("CRIA_SLOW_TESTS")) GTEST_SKIP() << "a slow test, with a download";
    expect_real_parity(model, file,
                       {.mean_logprob = mean_logprob, .near_tie = on_cuda() ? 0.1 : 0.01}, expect);
  }
};

// tests/data/parity/cases.py says what each tiny model has.
TEST_P(Parity, TinyLlamaMatchesTransformers) { expect_tiny_parity("tiny_llama"); }
TEST_P(Parity, TinyLlamaWithBiasesMatchesTransformers) { expect_tiny_parity("tiny_llama_biases"); }
TEST_P(Parity, TinyMistralMatchesTransformers) { expect_tiny_parity("tiny_mistral"); }
TEST_P(Parity, TinyQwen2MatchesTransformers) { expect_tiny_parity("tiny_qwen2"); }
TEST_P(Parity, TinyQwen3MatchesTransformers) { expect_tiny_parity("tiny_qwen3"); }
TEST_P(Parity, TinyGraniteMatchesTransformers) { expect_tiny_parity("tiny_granite"); }
TEST_P(Parity, TinyGpt2MatchesTransformers) { expect_tiny_parity("tiny_gpt2"); }
TEST_P(Parity, TinyGemma2MatchesTransformers) { expect_tiny_parity("tiny_gemma2"); }
TEST_P(Parity, TinyGemma3MatchesTransformers) { expect_tiny_parity("tiny_gemma3"); }
TEST_P(Parity, TinyPhi3MatchesTransformers) { expect_tiny_parity("tiny_phi3"); }
TEST_P(Parity, TinySmolLm3MatchesTransformers) { expect_tiny_parity("tiny_smollm3"); }
TEST_P(Parity, TinyMinistral3MatchesTransformers) { expect_tiny_parity("tiny_ministral3"); }
TEST_P(Parity, TinyGemma4MatchesTransformers) { expect_tiny_parity("tiny_gemma4"); }
TEST_P(Parity, TinyRoutedGemma4MatchesTransformers) { expect_tiny_parity("tiny_gemma4_routed"); }
TEST_P(Parity, TinyUnifiedGemma4MatchesTransformers) { expect_tiny_parity("tiny_gemma4_unified"); }
TEST_P(Parity, TinyQwen3MoeMatchesTransformers) { expect_tiny_parity("tiny_qwen3_moe"); }
TEST_P(Parity, Qwen3MoeWithDenseLayers) { expect_tiny_parity("tiny_qwen3_moe_mixed"); }
TEST_P(Parity, TinyMixtralMatchesTransformers) { expect_tiny_parity("tiny_mixtral"); }
TEST_P(Parity, MixtralWithStackedExperts) { expect_tiny_parity("tiny_mixtral_stacked"); }
TEST_P(Parity, Gemma4AsPublished) { expect_variant_parity("gemma4_older_keys", 512); }
TEST_P(Parity, Gemma2WithItsOwnQueryScale) { expect_variant_parity("gemma2_scaled", 512); }
TEST_P(Parity, Gemma3AsTransformers4WroteIt) { expect_variant_parity("gemma3_older_keys", 512); }
TEST_P(Parity, Gemma3WithAScalingAdded) { expect_variant_parity("gemma3_both_keys", 512); }
TEST_P(Parity, LongRopeForAStatedLongContext) { expect_variant_parity("phi3_long", 400, 400); }
TEST_P(Parity, DynamicRopeToItsStatedContext) { expect_variant_parity("dynamic_rope", 314); }
TEST_P(Parity, LongRopeToItsOriginalContext) { expect_variant_parity("longrope", 314); }
TEST_P(Parity, Gpt2ScaledByDepth) { expect_variant_parity("gpt2_scaled_by_depth", 314); }

// make_gguf.py says how each file was made.
TEST_P(Parity, GgufSplitLlama) {
  expect_tiny_parity("tiny_llama", "tiny_llama-00001-of-00003.gguf");
}
TEST_P(Parity, GgufFusedLlama) {
  expect_tiny_parity("tiny_llama_biases", "tiny_llama_biases.gguf");
}
TEST_P(Parity, GgufQwen2) { expect_tiny_parity("tiny_qwen2", "tiny_qwen2.gguf"); }
TEST_P(Parity, GgufQwen3) { expect_tiny_parity("tiny_qwen3", "tiny_qwen3.gguf"); }
TEST_P(Parity, GgufGranite) { expect_tiny_parity("tiny_granite", "tiny_granite.gguf"); }
TEST_P(Parity, GgufGemma2) { expect_tiny_parity("tiny_gemma2", "tiny_gemma2.gguf"); }
TEST_P(Parity, GgufGemma3) { expect_tiny_parity("tiny_gemma3", "tiny_gemma3.gguf"); }
TEST_P(Parity, GgufGemma4) { expect_tiny_parity("tiny_gemma4", "tiny_gemma4.gguf"); }
TEST_P(Parity, GgufRoutedGemma4) {
  expect_tiny_parity("tiny_gemma4_routed", "tiny_gemma4_routed.gguf");
}
TEST_P(Parity, GgufQwen3Moe) { expect_tiny_parity("tiny_qwen3_moe", "tiny_qwen3_moe.gguf"); }
TEST_P(Parity, GgufMixtral) { expect_tiny_parity("tiny_mixtral", "tiny_mixtral.gguf"); }
TEST_P(Parity, GgufPhi3) { expect_tiny_parity("tiny_phi3", "tiny_phi3.gguf"); }
TEST_P(Parity, GgufSmolLm3) { expect_tiny_parity("tiny_smollm3", "tiny_smollm3.gguf"); }
TEST_P(Parity, GgufMinistral3) { expect_tiny_parity("tiny_ministral3", "tiny_ministral3.gguf"); }
TEST_P(Parity, GgufGpt2) { expect_tiny_parity("tiny_gpt2", "tiny_gpt2.gguf"); }
TEST_P(Parity, GgufQuantisedLlama) { expect_quantised_gguf_parity("llama_q4_k_m"); }
TEST_P(Parity, GgufQuantisedToEveryType) { expect_quantised_gguf_parity("qwen3_every_type"); }
TEST_P(Parity, GgufQuantisedGranite) { expect_quantised_gguf_parity("granite_fused_q5_k_m"); }
TEST_P(Parity, GgufQuantisedQwen3Moe) { expect_quantised_gguf_parity("qwen3_moe_q4_k_m"); }
TEST_P(Parity, GgufQuantisedGemma4) { expect_quantised_gguf_parity("gemma4_q4_0"); }
TEST_P(Parity, GgufQuantisedPhi3) { expect_quantised_gguf_parity("phi3_q5_0"); }
TEST_P(Parity, GgufQuantisedGpt2) { expect_quantised_gguf_parity("gpt2_q4_0"); }

TEST_P(Parity, DefaultModelMatchesTransformers) {
  if (simulated() && !is_set("CRIA_SLOW_TESTS")) GTEST_SKIP() << "simulated, it takes minutes";
  expect_real_parity(hub::kDefaultModel, "default_model.json",
                     {.mean_logprob = 0.03, .near_tie = 0.1, .bf16_inputs = true});
  if (on_cuda()) return;
  // With fp32 activations, the CPU rounds only its cache, to f16.
  expect_real_parity(hub::kDefaultModel, "default_model.json",
                     {.mean_logprob = 0.0025, .near_tie = 0.01});
}

TEST_P(Parity, RealGpt2MatchesTransformers) {
  expect_gpt2_parity("openai-community/gpt2", "gpt2.json", 0.015);
}

TEST_P(Parity, RealDistilGpt2MatchesTransformers) {
  expect_gpt2_parity("distilbert/distilgpt2", "distilgpt2.json", 0.015);
}

TEST_P(Parity, TinyLlamaBeamsMatchTransformers) { expect_tiny_beam_parity("tiny_llama"); }
TEST_P(Parity, TinyGpt2BeamsMatchTransformers) { expect_tiny_beam_parity("tiny_gpt2"); }

TEST_P(Parity, RealGpt2BeamsMatchTransformers) {
  expect_gpt2_parity("openai-community/gpt2", "gpt2_beams.json", on_cuda() ? 0.015 : 0.005,
                     expect_beam_parity);
}

CRIA_ON_BOTH_DEVICES(Parity);

/// How far a tiny model is from its record on the long prompt, once `from` in its config.json has
/// become `to`.
double error_when_changed(const std::string& name, const std::string& from, const std::string& to) {
  const TempFolder folder;
  std::filesystem::copy(parity_data() / name, folder.path());
  std::string config = read_file(folder.path() / "config.json");
  folder.write("config.json", config.replace(config.find(from), from.size(), to));
  const JsonDocument record = JsonDocument::read(parity_data() / (name + ".json"));
  const JsonView expected = record.root().at("cases").items().back();
  const Result result = Engine(folder.path(), {.device = "cpu", .kv_tokens = 512})
                            .generate({.prompt = expected.require<std::string>("prompt"),
                                       .max_tokens = 1,
                                       .logprobs = 0,
                                       .echo = true});
  return summed_prompt_error(expected, result) / (result.prompt_tokens - 1);
}

TEST(ConfigParity, TheRecordsDependOnEachOfAFamilysSettings) {
  const std::array<const char*, 3> changes[] = {
      {"tiny_gemma2", R"("attn_logit_softcapping": 3.0)", R"("attn_logit_softcapping": null)"},
      {"tiny_gemma2", R"("final_logit_softcapping": 4.0)", R"("final_logit_softcapping": null)"},
      {"tiny_gemma2", R"("sliding_attention")", R"("full_attention")"},
      {"tiny_gemma2", R"("rms_norm_eps")", R"("unread")"},
      {"tiny_gemma3", R"("sliding_window": 45)", R"("sliding_window": 512)"},
      {"tiny_gemma3", R"("rope_theta": 500.0)", R"("rope_theta": 100000.0)"},
      {"tiny_gemma3", R"("linear")", R"("default")"},
      {"tiny_gemma4", R"("sliding_window": 45)", R"("sliding_window": 512)"},
      {"tiny_gemma4", R"("partial_rotary_factor")", R"("unread")"},
      {"tiny_gemma4", R"("final_logit_softcapping")", R"("unread")"},
      {"tiny_gemma4_routed", R"("top_k_experts": 2)", R"("top_k_experts": 3)"},
      {"tiny_qwen3_moe", R"("norm_topk_prob")", R"("unread")"},
      {"tiny_qwen3_moe_mixed", R"("norm_topk_prob": false)", R"("norm_topk_prob": true)"},
      {"tiny_qwen3_moe_mixed", R"("use_sliding_window")", R"("unread")"},
      {"tiny_mixtral", R"("num_experts_per_tok": 2)", R"("num_experts_per_tok": 1)"},
      {"tiny_mixtral_stacked", R"("sliding_window")", R"("unread")"},
      {"tiny_phi3", R"("longrope")", R"("default")"},
      {"tiny_phi3", R"("sliding_window")", R"("unread")"},
      {"tiny_phi3", R"("max_position_embeddings": 4096)", R"("max_position_embeddings": 314)"},
      {"tiny_smollm3", R"("no_rope_layers")", R"("unread")"},
      {"tiny_ministral3", R"("llama_4_scaling_beta")", R"("unread")"},
      {"tiny_ministral3", R"("mscale_all_dim")", R"("unread")"}};
  for (const auto& [name, from, to] : changes) {
    EXPECT_GT(error_when_changed(name, from, to), 2 * kTinyCpuTolerance) << name << ": " << from;
  }
}

TEST(ConfigParity, AMultimodalCheckpointEndsAtItsTextModelsEos) {
  const std::string config = read_file(parity_data() / "tiny_ministral3/config.json");
  EXPECT_EQ(bench::made_up_checkpoint(config).generation.eos_tokens, std::vector<Token>{2});
}

TEST(ConfigParity, ANoticeNamesTheLongContext) {
  const auto notices = [](int max_context) {
    return estimate(parity_data() / "tiny_phi3", {.device = "cpu", .max_context = max_context})
        .notices;
  };
  ASSERT_EQ(notices(0).size(), 1U);
  EXPECT_NE(notices(0)[0].find("set max_context, up to 4096"), std::string::npos);
  EXPECT_TRUE(notices(4096).empty());
}

TEST(ConfigParity, HeadsWindowsAndRopeAreWhatTransformersBuilds) {
  const JsonDocument document = JsonDocument::read(parity_data() / "configs.json");
  const std::vector<JsonView> cases = document.root().at("cases").items();
  ASSERT_FALSE(cases.empty());
  for (const JsonView& expected : cases) {
    SCOPED_TRACE(expected.at("config").text());
    const Model model = bench::made_up_checkpoint(expected.at("config").text()).model;
    std::vector<int> windows;
    for (const Attention* block : model.blocks_of<Attention>()) windows.push_back(block->window);
    EXPECT_EQ(windows, expected.require<std::vector<int>>("windows"));

    const Attention& block = *model.blocks_of<Attention>().front();
    const Rope rope = block.rope.value();
    EXPECT_EQ(block.heads.kv_heads, expected.require<int>("kv_heads"));
    EXPECT_DOUBLE_EQ(rope.attention_factor, expected.require<double>("attention_factor"));
    const std::vector<float> frequencies = rope_frequencies(rope, block.heads.head_dim);
    const auto wanted = expected.require<std::vector<double>>("frequencies");
    ASSERT_EQ(frequencies.size(), wanted.size());
    // transformers works them out in fp32.
    for (size_t i = 0; i < wanted.size(); ++i)
      EXPECT_NEAR(frequencies[i] / wanted[i], 1, 2e-6) << i;
  }
}

}  // namespace
}  // namespace cria::testing
