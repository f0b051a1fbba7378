#include "engine/checkpoint/checkpoint.h"

#include <cmath>
#include <utility>

#include "engine/backend/choose_dtype.h"
#include "engine/backend/fit_capacity.h"
#include "engine/checkpoint/source.h"
#include "tests/engine/engine_test.h"

namespace cria::testing {
namespace {

namespace fs = std::filesystem;

Model model_in(const fs::path& folder) { return read_checkpoint(*open_source(folder)).model; }

std::vector<float> logprobs_of(const fs::path& folder, const EngineOptions& options) {
  Request request = greedy("Hello", 4);
  request.logprobs = 0;
  return Engine(folder, options).generate(request).choices[0].logprobs;
}

void expect_refusal(const TinyModel& model, ErrorCode code, const std::string& message) {
  EXPECT_THAT([&] { return Engine(model.folder.path(), {.device = "cpu"}); },
              fails_with(code, message));
}

void expect_same_bits_from_every_file(const ModelShape& shape, const std::string& device) {
  TinyModel model(shape);
  for (const char* dtype : {"bf16", "f16"}) {
    const EngineOptions options{.device = device, .dtype = dtype, .kv_tokens = 16};
    const std::vector<float> expected = logprobs_of(model.save(), options);
    for (const auto& [stored, padding] :
         {std::pair{Dtype::bf16, 1}, {Dtype::f16, 2}, {Dtype::f32, 3}}) {
      model.folder.write("model.safetensors", model.safetensors(stored, padding));
      EXPECT_EQ(logprobs_of(model.folder.path(), options), expected) << name_of(stored);
    }
  }
}

using Files = DeviceTest;

TEST_P(Files, EveryFileTypeAndAlignmentGivesTheSameBits) {
  expect_same_bits_from_every_file(tiny_shape(), GetParam());
}

CRIA_ON_BOTH_DEVICES(Files);

TEST(Checkpoint, TransposedWeightsOfEveryTypeAndAlignmentGiveTheSameBits) {
  expect_same_bits_from_every_file(tiny_gpt2_shape(), "cpu");
}

TEST(Checkpoint, AutoKeepsSixteenBitFilesAndNarrowsF32ToF16IfItFits) {
  TinyModel model;
  const auto chosen = [&](Dtype stored) {
    return choose_dtype(model_in(model.save(stored)), "auto");
  };
  EXPECT_EQ(chosen(Dtype::bf16), Dtype::bf16);
  EXPECT_EQ(chosen(Dtype::f16), Dtype::f16);
  EXPECT_EQ(chosen(Dtype::f32), Dtype::f16);
  model.tensors["model.layers.1.mlp.down_proj.weight"].values.back() = -70000;
  EXPECT_EQ(chosen(Dtype::f32), Dtype::bf16);
  EXPECT_THAT([&] { choose_dtype(model_in(model.folder.path()), "f16"); },
              fails_with(ErrorCode::invalid_option, "use bf16"));
}

TEST(Checkpoint, AWeightBeyondF16IsFoundInATransposedMatrix) {
  for (const size_t index : {0, 200, 128 * 384 - 1}) {
    TinyModel model(tiny_gpt2_shape());
    EXPECT_EQ(choose_dtype(model.checkpoint().model, "auto"), Dtype::f16);
    model.tensors["transformer.h.1.attn.c_attn.weight"].values.at(index) = 70000;
    EXPECT_EQ(choose_dtype(model.checkpoint().model, "auto"), Dtype::bf16) << index;
  }
}

TEST(Checkpoint, EveryWeightOfEveryFamilyIsCountedOnce) {
  for (const ModelShape& shape : {tiny_mistral_shape(), tiny_qwen3_shape(), tiny_gpt2_shape()}) {
    TinyModel model(shape);
    size_t weights = 0;
    for (const auto& entry : model.tensors) weights += entry.second.values.size();
    const ModelInfo info = Engine(model.save(), {.device = "cpu"}).info();
    EXPECT_EQ(info.parameters, static_cast<int64_t>(weights));
    EXPECT_EQ(info.architecture, shape.architecture);
  }
}

TEST(Checkpoint, Gpt2LoadsWithMaskBuffersWithoutItsPrefixAndFromEitherTiedHalf) {
  TinyModel model(tiny_gpt2_shape());
  const std::vector<float> expected = logprobs_of(model.save(), {.device = "cpu"});
  model.tensors["transformer.h.0.attn.bias"] = {2, 2, {1, 0, 1, 1}};
  model.tensors["transformer.h.0.attn.masked_bias"] = {0, 1, {-1e4}};
  EXPECT_EQ(logprobs_of(model.save(), {.device = "cpu"}), expected);

  for (const auto& [name, tensor] : std::exchange(model.tensors, {})) {
    model.tensors[name.substr(name.find('.') + 1)] = tensor;
  }
  EXPECT_EQ(logprobs_of(model.save(), {.device = "cpu"}), expected);
  model.tensors["lm_head.weight"] = model.tensors.extract("wte.weight").mapped();
  EXPECT_EQ(logprobs_of(model.save(), {.device = "cpu"}), expected);

  model.tensors["h.1.crossattention.c_attn.bias"] = {0, 1, {0}};
  model.save();
  expect_refusal(model, ErrorCode::unsupported, "h.1.crossattention.c_attn.bias");
}

TEST(Checkpoint, LearnedPositionsAreAHardLimit) {
  ModelShape shape = tiny_gpt2_shape();
  shape.max_context = 20;
  TinyModel model(shape);
  Engine engine(model.save(), {.device = "cpu"});
  const Choice choice = engine.generate(greedy("Hello", 100)).choices[0];
  EXPECT_EQ(choice.tokens.size(), 15U);
  EXPECT_EQ(choice.finish_reason, FinishReason::length);
  EXPECT_THAT([&] { engine.generate(greedy(std::string(21, 'a'), 0)); },
              fails_with(ErrorCode::invalid_request, "20"));
  EXPECT_THAT([&] { return Engine(model.folder.path(), {.device = "cpu", .max_context = 21}); },
              fails_with(ErrorCode::invalid_option, "max_context"));
}

TEST(Checkpoint, YarnStretchesTheContextAndNeverShortensIt) {
  TinyModel model(tiny_qwen3_shape());
  model.save();
  for (const auto& [factor, context] : {std::pair{"16", 2048}, {"2", 512}, {"1e30", 1 << 24}}) {
    model.patch("config.json", std::string(R"({"rope_scaling": {"factor": )") + factor + "}}");
    EXPECT_EQ(model_in(model.folder.path()).max_context, context);
  }
}

TEST(Checkpoint, OnlyWhatTheIndexNamesIsRead) {
  TinyModel model;
  const std::vector<float> expected = logprobs_of(model.save(), {.device = "cpu"});
  fs::remove(model.folder.path() / "model.safetensors");
  model.folder.write("consolidated.safetensors", "not read");
  std::string index = R"({"weight_map": {"model.norm.weight": "b.safetensors")";
  model.folder.write("b.safetensors", model.safetensors(Dtype::bf16));
  // This shard's own final norm is stale, and its RoPE frequencies are not weights.
  model.tensors["model.norm.weight"].values[0] += 1;
  model.tensors["model.layers.0.self_attn.rotary_emb.inv_freq"] = {0, 1, {1}};
  model.folder.write("a.safetensors", model.safetensors(Dtype::bf16));
  model.tensors.erase("model.norm.weight");
  for (const auto& entry : model.tensors) index += ", \"" + entry.first + R"(": "a.safetensors")";
  model.folder.write("model.safetensors.index.json", index + "}}");
  EXPECT_EQ(logprobs_of(model.folder.path(), {.device = "cpu"}), expected);
}

TEST(Checkpoint, ATiedPairIsHeldOnceWhicheverHalfIsStored) {
  ModelShape shape = tiny_shape();
  shape.tied_embeddings = true;
  TinyModel model(shape);
  const TinyModel::Stored embedding = model.tensors["model.embed_tokens.weight"];
  const std::vector<float> expected = logprobs_of(model.save(), {.device = "cpu"});

  model.tensors["lm_head.weight"] = embedding;
  EXPECT_TRUE(model_in(model.save()).tied());
  model.tensors["model.embed_tokens.weight"].values[0] += 1;
  EXPECT_FALSE(model_in(model.save()).tied());
  model.tensors.erase("model.embed_tokens.weight");
  EXPECT_EQ(logprobs_of(model.save(), {.device = "cpu"}), expected);
}

TEST(Checkpoint, ReadsRopeAsTransformers4And5WriteIt) {
  TinyModel model;
  const auto second_frequency = [&](const std::string& patch) {
    model.save();
    model.patch("config.json", patch);
    return rope_frequencies(model_in(model.folder.path()).blocks_of<Attention>()[0]->rope.value(),
                            64)[1];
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

TEST(Checkpoint, EveryMissingTensorIsNamed) {
  for (const ModelShape& shape : {tiny_qwen3_shape(), tiny_gpt2_shape()}) {
    TinyModel model(shape);
    const std::string whole = model.safetensors(Dtype::bf16);
    model.save();
    for (const auto& [name, tensor] : model.tensors) {
      model.folder.write(
          "model.safetensors",
          std::string(whole).replace(whole.find(name + '"') + name.size() - 1, 1, "_"));
      EXPECT_THAT([&] { return model_in(model.folder.path()); },
                  fails_with(ErrorCode::invalid_checkpoint, name));
    }
  }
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
      {R"({"model_type": "mamba"})", ErrorCode::unsupported,
       "\"mamba\" is not supported; cria runs llama, mistral, ministral, mistral3, qwen2"},
      {R"({"architectures": ["LlamaForSequenceClassification"]})", ErrorCode::unsupported,
       "Sequence"},
      {R"({"quantization_config": {"bits": 4}})", ErrorCode::unsupported, "quantised"},
      {R"({"hidden_act": "gelu"})", ErrorCode::unsupported, "gelu"},
      {R"({"attention_bias": true})", ErrorCode::invalid_checkpoint, "q_proj.bias"},
      {R"({"model_type": "qwen3"})", ErrorCode::invalid_checkpoint, "q_norm.weight"},
      {R"({"rope_parameters": {"partial_rotary_factor": 0.5}})", ErrorCode::unsupported, "partial"},
      {R"({"rope_parameters": {"full_attention": {}}})", ErrorCode::unsupported, "type of layer"},
      {R"({"head_dim": 72})", ErrorCode::unsupported, "head size 72"},
      {R"({"head_dim": 528})", ErrorCode::unsupported, "multiples of 16 up to 512"},
      {R"({"head_dim": -16})", ErrorCode::unsupported, "head size -16"},
      {R"({"hidden_size": 73})", ErrorCode::unsupported, "multiple of 8"},
      {R"({"rope_scaling": {"rope_type": "axial"}})", ErrorCode::unsupported, "axial"},
      {R"({"rope_scaling": {"rope_type": "longrope", "short_factor": [1]}})",
       ErrorCode::invalid_checkpoint, "short_factor must have a number for each pair"},
      {R"({"partial_rotary_factor": 0.5})", ErrorCode::unsupported, "partial_rotary_factor"},
      {R"({"num_hidden_layers": 1})", ErrorCode::unsupported, "model.layers.1."},
      {R"({"num_key_value_heads": 2})", ErrorCode::invalid_checkpoint, "not a multiple"},
      {R"({"num_hidden_layers": 2000000000})", ErrorCode::invalid_checkpoint, "num_hidden_layers"},
      {R"({"vocab_size": null})", ErrorCode::invalid_checkpoint, "vocab_size is missing"},
      {R"({"rms_norm_eps": 1e300})", ErrorCode::invalid_checkpoint, "rms_norm_eps"},
      {R"({"top_p": -7})", ErrorCode::invalid_checkpoint, "top_p"}};
  for (const auto& [patch, code, message] : cases) {
    model.save();
    model.patch("config.json", patch);
    expect_refusal(model, code, message);
  }
}

TEST(Checkpoint, WhatAFamilyCannotRunIsNamed) {
  TinyModel qwen(tiny_qwen3_shape());
  TinyModel gpt2(tiny_gpt2_shape());
  constexpr ErrorCode kUnsupported = ErrorCode::unsupported;
  constexpr ErrorCode kInvalid = ErrorCode::invalid_checkpoint;
  const std::tuple<TinyModel*, const char*, ErrorCode, const char*> cases[] = {
      {&qwen, R"({"attention_bias": false})", kUnsupported, "k_proj.bias"},
      {&qwen, R"({"model_type": "llama"})", kUnsupported, "k_norm.weight"},
      {&qwen, R"({"layer_types": ["full_attention", "conv"]})", kUnsupported, "conv"},
      {&qwen, R"({"layer_types": ["full_attention"]})", kInvalid, "1 entries for 2 layers"},
      {&qwen, R"({"use_sliding_window": false})", kInvalid, "the window is turned off"},
      {&qwen, R"({"sliding_window": -1})", kInvalid, "sliding_window must be"},
      {&qwen, R"({"rope_theta": 1})", kInvalid, "rope_theta above 1"},
      {&qwen, R"({"rope_scaling": {"beta_fast": -1}})", kInvalid, "beta_fast"},
      {&gpt2, R"({"activation_function": "gelu"})", kUnsupported, "only gelu_new"},
      {&gpt2, R"({"add_cross_attention": true})", kUnsupported, "add_cross_attention"},
      {&gpt2, R"({"architectures": ["GPT2ForTokenClassification"]})", kUnsupported, "LMHeadModel"},
      {&gpt2, R"({"n_head": 16})", kUnsupported, "head size 8"},
      {&gpt2, R"({"n_head": 3})", kInvalid, "not a multiple of n_head"},
      {&gpt2, R"({"n_inner": null})", kInvalid, "implies [128, 512]"},
      {&gpt2, R"({"n_positions": 1024})", kInvalid, "wpe.weight has shape [512, 128]"}};
  for (const auto& [model, patch, code, message] : cases) {
    model->save();
    model->patch("config.json", patch);
    expect_refusal(*model, code, message);
  }
}

TEST(Capacity, ADefaultCacheTakesAtMost64kTokensAndHalfTheFreeMemory) {
  ModelShape shape = tiny_shape();
  shape.max_context = 100'000;
  const Model model = TinyModel(shape).checkpoint().model;
  const auto fit = [&](const BackendOptions& options, size_t spare) {
    return fit_capacity(wanted_capacity(model, options, 256), options,
                        {"memory", 5000 + spare, 3000, [](const Capacity&) { return 2000; }});
  };
  constexpr size_t kPageBytes = 16 * (2 * 2 * 64 * 2 + 4);
  EXPECT_EQ(fit({.max_batch = 8}, size_t{1} << 40).context, 65536);
  EXPECT_EQ(fit({.max_batch = 8, .max_context = 80'000}, size_t{1} << 40).context, 80'000);
  EXPECT_EQ(fit({.max_batch = 8, .max_context = 100}, size_t{1} << 40).pages, 8 * 7);
  EXPECT_EQ(fit({.max_batch = 8}, 100 * kPageBytes).context, 50 * 16);
  for (const auto& [stated_pages, pages] : {std::pair{40, 50}, {80, 80}, {120, 100}}) {
    const BackendOptions options{.max_batch = 8, .max_context = 16 * stated_pages};
    EXPECT_EQ(fit(options, 100 * kPageBytes).pages, pages);
  }
  EXPECT_EQ(fit({.max_batch = 8, .kv_tokens = 1600}, 100 * kPageBytes).pages, 100);
  EXPECT_EQ(fit({.max_batch = 8, .memory_budget = 5000 + 30 * kPageBytes}, 100 * kPageBytes).pages,
            30);
  EXPECT_THAT([&] { fit({.max_batch = 8, .kv_tokens = 1601}, 100 * kPageBytes); },
              fails_with(ErrorCode::out_of_memory, "not enough memory"));
}

TEST(Capacity, ADefaultStepShrinksUntilTheCacheHoldsFourOfThem) {
  const Model model = TinyModel().checkpoint().model;
  static constexpr size_t kTokenBytes = 2 * 2 * 64 * 2 + 4;
  // A token of the step takes as much as one of the cache, which gets half of what is left.
  const auto fit = [&](BackendOptions options, size_t tokens) {
    options.max_batch = std::max(options.max_batch, 64);
    return fit_capacity(wanted_capacity(model, options, 2048), options,
                        {"memory", tokens * kTokenBytes, 0, [](const Capacity& capacity) {
                           return capacity.step_tokens * kTokenBytes;
                         }});
  };
  EXPECT_EQ(fit({}, 9 * 2048).step_tokens, 2048);
  EXPECT_EQ(fit({}, 9 * 2048 - 1).step_tokens, 1024);
  EXPECT_EQ(fit({}, 9 * 512).pages, 4 * 512 / 16);
  EXPECT_EQ(fit({}, 128 + 256).step_tokens, 128);
  EXPECT_EQ(fit({.max_batch = 200}, 200 + 256).step_tokens, 200);
  EXPECT_EQ(fit({.kv_tokens = 4096}, 4096 + 600).step_tokens, 512);
  EXPECT_EQ(fit({.max_context = 8192}, 8192 + 300).step_tokens, 256);
  EXPECT_EQ(fit({.max_context = 8192}, 8192).step_tokens, 1024);
  const auto refused = fails_with(ErrorCode::out_of_memory, "not enough memory");
  EXPECT_THAT([&] { fit({}, 128 + 255); }, refused);
  EXPECT_THAT([&] { fit({.max_step_tokens = 2048}, 2048 + 255); }, refused);
}

}  // namespace
}  // namespace cria::testing
