#include "engine/checkpoint/checkpoint.h"

#include <cmath>

#include "engine/backend/capacity.h"
#include "engine/model/rope.h"
#include "tests/engine/engine_test.h"

namespace cria::testing {
namespace {

namespace fs = std::filesystem;

std::vector<float> logprobs_of(const fs::path& folder, const EngineOptions& options) {
  Request request = greedy("Hello", 4);
  request.logprobs = 0;
  return Engine(folder, options).generate(request).choices[0].logprobs;
}

void expect_refusal(const TinyModel& model, ErrorCode code, const std::string& message) {
  EXPECT_THAT([&] { return Engine(model.folder.path(), {.device = "cpu"}); },
              fails_with(code, message));
}

using Files = DeviceTest;

TEST_P(Files, EveryFileTypeAndAlignmentGivesTheSameBits) {
  TinyModel model;
  for (const char* dtype : {"bf16", "f16"}) {
    const EngineOptions options{.device = GetParam(), .dtype = dtype, .kv_tokens = 16};
    const std::vector<float> expected = logprobs_of(model.save(), options);
    for (const auto& [stored, padding] :
         {std::pair{Dtype::bf16, 1}, {Dtype::f16, 2}, {Dtype::f32, 3}}) {
      model.folder.write("model.safetensors", model.safetensors(stored, padding));
      EXPECT_EQ(logprobs_of(model.folder.path(), options), expected) << name_of(stored);
    }
  }
}

CRIA_ON_BOTH_DEVICES(Files);

TEST(Checkpoint, AutoKeepsSixteenBitFilesAndNarrowsF32ToF16IfItFits) {
  TinyModel model;
  const auto chosen = [&](Dtype stored) {
    return choose_dtype(open_checkpoint(model.save(stored)), "auto");
  };
  EXPECT_EQ(chosen(Dtype::bf16), Dtype::bf16);
  EXPECT_EQ(chosen(Dtype::f16), Dtype::f16);
  EXPECT_EQ(chosen(Dtype::f32), Dtype::f16);
  model.tensors["model.layers.1.mlp.down_proj.weight"].values.back() = -70000;
  EXPECT_EQ(chosen(Dtype::f32), Dtype::bf16);
  EXPECT_THAT([&] { choose_dtype(open_checkpoint(model.folder.path()), "f16"); },
              fails_with(ErrorCode::invalid_option, "use bf16"));
}

TEST(Checkpoint, ATiedPairIsHeldOnceWhicheverHalfIsStored) {
  ModelConfig config = tiny_config();
  config.tied_embeddings = true;
  TinyModel model(config);
  const TinyModel::Stored embedding = model.tensors["model.embed_tokens.weight"];
  const std::vector<float> expected = logprobs_of(model.save(), {.device = "cpu"});

  model.tensors["lm_head.weight"] = embedding;
  EXPECT_TRUE(open_checkpoint(model.save()).tied());
  model.tensors["model.embed_tokens.weight"].values[0] += 1;
  EXPECT_FALSE(open_checkpoint(model.save()).tied());
  model.tensors.erase("model.embed_tokens.weight");
  EXPECT_EQ(logprobs_of(model.save(), {.device = "cpu"}), expected);
}

TEST(Checkpoint, ReadsRopeAsTransformers4And5WriteIt) {
  TinyModel model;
  const auto second_frequency = [&](const std::string& patch) {
    model.save();
    model.patch("config.json", patch);
    return rope_frequencies(read_model_config(model.folder.path()).rope, 64)[1];
  };
  const float plain = std::pow(500.0F, -1.0F / 32);
  EXPECT_FLOAT_EQ(second_frequency(R"({"rope_theta": 500})"), plain);
  EXPECT_FLOAT_EQ(second_frequency(R"({"rope_parameters": {"rope_theta": 500}})"), plain);
  EXPECT_FLOAT_EQ(
      second_frequency(R"({"rope_theta": 500, "rope_scaling": {"type": "linear", "factor": 4}})"),
      plain / 4);
}

TEST(Checkpoint, MissingFilesAreNamed) {
  TinyModel model;
  EXPECT_THAT([&] { return Engine(model.folder.path() / "absent"); },
              fails_with(ErrorCode::not_found, "absent is not a checkpoint folder"));
  for (const char* file : {"config.json", "tokenizer.json", "model.safetensors"}) {
    fs::remove(model.save() / file);
    expect_refusal(model, ErrorCode::not_found, file);
  }
  model.folder.write("pytorch_model.bin", "");
  expect_refusal(model, ErrorCode::unsupported, "not pytorch_model.bin");

  model.folder.write("model.safetensors.index.json", R"({"weight_map": {"a": "part-1"}})");
  expect_refusal(model, ErrorCode::not_found, "part-1");
  model.folder.write("model.safetensors.index.json", R"({"weight_map": {"a": "../part-1"}})");
  expect_refusal(model, ErrorCode::invalid_checkpoint, "outside the folder");
}

TEST(Checkpoint, DamagedWeightsAreNamed) {
  TinyModel model;
  model.save();
  const std::string whole = model.safetensors(Dtype::bf16);
  const auto replaced = [&](const std::string& from, const std::string& to) {
    return std::string(whole).replace(whole.find(from), from.size(), to);
  };
  const std::pair<std::string, std::string> cases[] = {
      {"", "truncated"},
      {whole.substr(0, 100), "truncated"},
      {whole.substr(0, whole.size() - 1), "truncated"},
      {whole + "x", "bytes after its last tensor"},
      {std::string(8, '\xFF') + whole.substr(8), "its header claims"},
      {"version https://git-lfs.github.com/spec/v1\n", "Git LFS"},
      {replaced("{", "["), "invalid JSON"},
      {replaced("[0,", "[2,"), "overlap or leave a gap"},
      {replaced("\"BF16\"", "\"F32\" "), "does not match its shape"},
      {replaced("[301,72]", "[72,301]"), "has shape [72, 301]"},
      {replaced("model.norm", "model.morn"), "no tensor model.norm.weight"}};
  for (const auto& [contents, message] : cases) {
    model.folder.write("model.safetensors", contents);
    expect_refusal(model, ErrorCode::invalid_checkpoint, message);
  }
  model.folder.write("model.safetensors", replaced("\"BF16\"", "\"I16\" "));
  expect_refusal(model, ErrorCode::unsupported, "I16");
}

TEST(Checkpoint, WhatIsUnsupportedOrContradictoryIsNamed) {
  TinyModel model;
  const std::tuple<const char*, ErrorCode, const char*> cases[] = {
      {R"({"model_type": "mamba"})", ErrorCode::unsupported, "mamba"},
      {R"({"architectures": ["LlamaForSequenceClassification"]})", ErrorCode::unsupported,
       "Sequence"},
      {R"({"quantization_config": {"bits": 4}})", ErrorCode::unsupported, "quantised"},
      {R"({"hidden_act": "gelu"})", ErrorCode::unsupported, "gelu"},
      {R"({"attention_bias": true})", ErrorCode::unsupported, "attention_bias"},
      {R"({"head_dim": 96})", ErrorCode::unsupported, "head size 96"},
      {R"({"hidden_size": 73})", ErrorCode::unsupported, "multiple of 8"},
      {R"({"rope_scaling": {"rope_type": "dynamic"}})", ErrorCode::unsupported, "dynamic"},
      {R"({"partial_rotary_factor": 0.5})", ErrorCode::unsupported, "partial_rotary_factor"},
      {R"({"num_hidden_layers": 1})", ErrorCode::unsupported, "model.layers.1."},
      {R"({"eos_token_id": [2, 301]})", ErrorCode::invalid_checkpoint, "eos_token_id 301"},
      {R"({"num_key_value_heads": 2})", ErrorCode::invalid_checkpoint, "not a multiple"},
      {R"({"num_hidden_layers": 2000000000})", ErrorCode::invalid_checkpoint, "num_hidden_layers"},
      {R"({"vocab_size": null})", ErrorCode::invalid_checkpoint, "vocab_size is missing"},
      {R"({"top_p": 7})", ErrorCode::invalid_checkpoint, "top_p"}};
  for (const auto& [patch, code, message] : cases) {
    model.save();
    model.patch("config.json", patch);
    expect_refusal(model, code, message);
  }
}

TEST(Capacity, ADefaultCacheTakesAtMost64kTokensAndHalfTheFreeMemory) {
  ModelConfig config = tiny_config();
  config.max_context = 100'000;
  const auto fit = [&](const BackendOptions& options, size_t spare) {
    return fit_capacity(wanted_capacity(config, options, 256), config, options,
                        {"memory", 5000 + spare, 3000, 2000});
  };
  constexpr size_t kPageBytes = 16 * (2 * 2 * 64 * 2 + 4);
  EXPECT_EQ(fit({.max_batch = 8}, size_t{1} << 40).context, 65536);
  EXPECT_EQ(fit({.max_batch = 8, .max_context = 80'000}, size_t{1} << 40).context, 80'000);
  EXPECT_EQ(fit({.max_batch = 8, .max_context = 100}, size_t{1} << 40).pages, 8 * 7);
  EXPECT_EQ(fit({.max_batch = 8}, 100 * kPageBytes).context, 50 * 16);
  EXPECT_EQ(fit({.max_batch = 8, .kv_tokens = 1600}, 100 * kPageBytes).pages, 100);
  EXPECT_EQ(fit({.max_batch = 8, .memory_budget = 5000 + 30 * kPageBytes}, 100 * kPageBytes).pages,
            30);
  EXPECT_THAT([&] { fit({.max_batch = 8, .kv_tokens = 1601}, 100 * kPageBytes); },
              fails_with(ErrorCode::out_of_memory, "not enough memory"));
}

}  // namespace
}  // namespace cria::testing
