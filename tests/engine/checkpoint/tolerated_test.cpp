// What real checkpoints hold, transformers loads, and cannot change the result.

#include <fmt/format.h>

#include "tests/engine/engine_test.h"

namespace cria::testing {
namespace {

class Tolerated : public ::testing::Test {
 protected:
  /// Of a seeded draw, so that the sampling defaults count too.
  [[nodiscard]] std::vector<float> logprobs() const {
    const Request request{
        .prompt = "Hello", .max_tokens = 6, .sampling = {.seed = 1}, .logprobs = 0};
    Engine engine(model.folder.path(), {.device = "cpu", .threads = 1});
    return engine.generate(request).choices[0].logprobs;
  }

  [[nodiscard]] std::vector<float> logprobs_with(const std::string& generation_config) const {
    model.folder.write("generation_config.json", "{" + generation_config + "}");
    return logprobs();
  }

  std::vector<float> saved_logprobs() {
    model.save();
    return logprobs();
  }

  TinyModel model;
  const std::vector<float> expected = saved_logprobs();
};

TEST_F(Tolerated, GenerationSettingsThatAreOff) {
  for (const char* off :
       {R"("top_k": -1)", R"("top_k": 1e30)", R"("no_repeat_ngram_size": -1)",
        R"("min_length": -1, "min_new_tokens": -1, "max_length": -1)", R"("max_length": Infinity)",
        R"("max_new_tokens": 1000000000000000019884624838656)", R"("eos_token_id": [256, 50256])",
        R"("typical_p": 1.5, "epsilon_cutoff": 1, "eta_cutoff": -1)", R"("diversity_penalty": 0.5)",
        R"("do_sample": true, "penalty_alpha": 0.6)", R"("length_penalty": NaN)"}) {
    EXPECT_EQ(logprobs_with(off), expected) << off;
  }
  EXPECT_EQ(logprobs_with(R"("top_p": 1.5)"), logprobs_with(R"("top_p": 1)"));

  const std::vector<float> greedy_logprobs = logprobs_with(R"("do_sample": false)");
  ASSERT_NE(greedy_logprobs, expected);
  EXPECT_EQ(logprobs_with(R"("top_p": 0)"), greedy_logprobs);
  EXPECT_EQ(logprobs_with(R"("do_sample": false, "typical_p": 0.9, "top_h": 0.4)"),
            greedy_logprobs);
}

TEST_F(Tolerated, KeysOfTheConfig) {
  const std::string config = read_file(model.folder.path() / "config.json");
  const std::string unclosed = config.substr(0, config.rfind('}'));
  for (const char* members :
       {R"("time_step_limit": [0.0, Infinity], "floor": -Infinity, "best_loss": NaN)",
        R"("architectures": ["LlamaModel"])", R"("architectures": ["LlamaForCausalLMWithHead"])",
        R"("eos_token_id": 50256)", R"("rope_scaling": false)",
        R"("max_position_embeddings": 1e12)",
        R"("model_type": "mistral", "sliding_window": 1000000000)"}) {
    model.folder.write("config.json", fmt::format("{}, {}}}", unclosed, members));
    EXPECT_EQ(logprobs(), expected) << members;
  }
  model.folder.write("config.json", unclosed + R"(, "rms_norm_eps": NaN})");
  EXPECT_THAT([&] { return logprobs(); },
              fails_with(ErrorCode::invalid_checkpoint, "rms_norm_eps"));
}

TEST_F(Tolerated, TensorsThatAreNotWeights) {
  const std::string attention = "model.layers.1.self_attn.";
  for (const char* name :
       {"rotary_emb.cos_cached", "rotary_emb.sin_cached", "rotary_emb._cos_cached",
        "rotary_emb.original_inv_freq", "q_proj._extra_state", "k_scale", "v_proj.output_scale"}) {
    model.tensors[attention + name] = {0, 1, {1}};
  }
  const int width = model.shape.hidden_size;
  model.tensors[attention + "o_proj.bias"] = {0, width, std::vector<float>(width)};
  EXPECT_EQ(saved_logprobs(), expected);

  model.tensors[attention + "o_proj.bias"].values.back() = 1;
  EXPECT_THAT([&] { return saved_logprobs(); }, fails_with(ErrorCode::unsupported, "o_proj.bias"));
}

TEST_F(Tolerated, AnIndexThatIsOutOfDate) {
  std::filesystem::rename(model.folder.path() / "model.safetensors", model.folder.path() / "part");
  model.folder.write("model.safetensors.index.json",
                     R"({"weight_map": {"model.layers.0.removed.weight": "part"}})");
  EXPECT_EQ(logprobs(), expected);
}

TEST_F(Tolerated, ASpareTensorThatTheIndexLeavesOut) {
  model.tensors["model.layers.9.mlp.up_proj.weight"] = {1, 1, {1}};
  std::filesystem::rename(model.save() / "model.safetensors", model.folder.path() / "part");
  const auto logprobs_listing = [&](const char* name) {
    model.folder.write("model.safetensors.index.json",
                       fmt::format(R"({{"weight_map": {{"{}": "part"}}}})", name));
    return logprobs();
  };
  EXPECT_EQ(logprobs_listing("model.norm.weight"), expected);
  EXPECT_THAT([&] { return logprobs_listing("model.layers.9.mlp.up_proj.weight"); },
              fails_with(ErrorCode::unsupported, "layers.9"));
}

TEST_F(Tolerated, PythonsNumbersInEveryFile) {
  const std::filesystem::path& folder = model.folder.path();
  std::filesystem::rename(folder / "model.safetensors", folder / "part");
  model.folder.write("model.safetensors.index.json",
                     R"({"weight_map": {"model.norm.weight": "part"}})");
  model.folder.write("generation_config.json", R"({"use_cache": true})");
  model.folder.write("tokenizer_config.json", R"({"padding_side": "left"})");
  model.folder.write("special_tokens_map.json", R"({"additional_special_tokens": []})");
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() != ".json") continue;
    const std::string contents = read_file(entry.path());
    model.folder.write(entry.path().filename(),
                       R"({"a": Infinity, "b": -Infinity, "c": NaN,)"
                       R"( "d": {"\\": [[NaN,-Infinity], {"e":Infinity}]},)" +
                           contents.substr(contents.find('{') + 1));
  }
  EXPECT_EQ(logprobs(), expected);
}

}  // namespace
}  // namespace cria::testing
