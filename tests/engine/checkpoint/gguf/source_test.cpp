// What a GGUF file's keys and tensors become. The parity tests run the results.

#include "engine/checkpoint/source.h"

#include <cmath>

#include "engine/checkpoint/checkpoint.h"
#include "tests/support/errors.h"
#include "tests/support/gguf_editor.h"
#include "tests/support/temp_folder.h"

namespace cria::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;

fs::path fixture(const std::string& name) {
  return CRIA_TEST_DATA "/parity/gguf/" + name + ".gguf";
}

GgufEditor edited(const std::string& name) { return GgufEditor(fixture(name)); }

Checkpoint load(const GgufEditor& file) {
  const TempFolder folder;
  folder.write("model", file.contents());
  return read_checkpoint(*open_source(folder.path() / "model"));
}

Attention first_attention(const GgufEditor& file) {
  return *load(file).model.blocks_of<Attention>().front();
}

void expect_unsupported(const GgufEditor& file, const std::string& text) {
  EXPECT_THAT([&] { return load(file); }, fails_with(ErrorCode::unsupported, text));
}

void expect_invalid(const GgufEditor& file, const std::string& text) {
  EXPECT_THAT([&] { return load(file); }, fails_with(ErrorCode::invalid_checkpoint, text));
}

TEST(GgufSource, OtherKindsOfFileAreRefusedByName) {
  expect_unsupported(edited("tiny_gpt2").set("general.architecture", "mamba"),
                     "\"mamba\" is not supported; download a GGUF of llama, qwen2");
  expect_unsupported(edited("tiny_gpt2").set("general.type", "adapter"), "\"adapter\"");
  expect_unsupported(edited("tiny_qwen3").set("prism.hadamard.version", 1), "Hadamard");
  expect_invalid(edited("tiny_qwen3").erase_tensor("token_embd.weight"), "holds no weights");

  const TempFolder folder;
  folder.write("a.gguf", "");
  EXPECT_THAT([&] { return open_source(folder.path()); },
              fails_with(ErrorCode::not_found, "/a.gguf"));
}

TEST(GgufSource, OtherTypesAreRefusedWithWhatToDownload) {
  GgufEditor file = edited("llama_q4_k_m");
  file.tensors.at("blk.0.ffn_up.weight").type = 16;
  expect_unsupported(file, "has type IQ2_XXS, which is not supported; download a Q4_K_M");
  file.tensors.at("blk.0.ffn_up.weight").type = 200;
  expect_unsupported(file, "has type 200");
  // The tokenizer does not need the weights.
  const TempFolder folder;
  folder.write("model", file.contents());
  EXPECT_EQ(open_source(folder.path() / "model")->text_model({}).tokenizer->size(), 256);

  file = edited("llama_q4_k_m");
  file.tensors.at("output_norm.weight").type = 8;
  expect_unsupported(file, "only matrices may be quantised");
}

TEST(GgufSource, KeysThatChangeTheArithmeticAreRefused) {
  const auto refuses = [](const std::string& key, const auto& value) {
    expect_unsupported(edited("tiny_llama_biases").set("llama." + key, value), "llama." + key);
  };
  refuses("attention.shared_kv_layers", 1);
  refuses("expert_shared_count", 1);
  expect_unsupported(edited("tiny_granite").set("granite.expert_count", 8), "expert_count");
  refuses("attention.causal", false);
  refuses("attention.value_length", 128);
  refuses("attention.head_count_kv", std::vector{1, 2});
  refuses("attention.rope_pattern", std::vector{true, false});
  refuses("attention.scale", 0.5F);
  refuses("attention.temperature_scale", 0.1F);
  refuses("final_logit_softcapping", 30.0F);
  refuses("rope.dimension_count", 32);
  refuses("rope.scaling.type", "longrope");
  expect_unsupported(edited("tiny_qwen2").set("qwen2.hidden_activation", "gelu"), "\"gelu\"");
  expect_unsupported(edited("tiny_granite").set("granite.rope.scaling.finetuned", false),
                     "finetuned");
  expect_unsupported(edited("tiny_granite").set("granite.attention.sliding_window", 9), "window");
}

TEST(GgufSource, GemmasWindowsHaveTheirUsualPeriodUnlessItIsStated) {
  const auto windows = [](const GgufEditor& file) {
    const Model model = load(file).model;
    const std::vector<const Attention*> blocks = model.blocks_of<Attention>();
    return std::array{blocks[0]->window, blocks[1]->window};
  };
  GgufEditor file = edited("tiny_gemma3");
  EXPECT_THAT(windows(file), ElementsAre(45, 0));
  EXPECT_THAT(windows(file.erase("gemma3.attention.sliding_window_pattern")), ElementsAre(45, 45));
  EXPECT_THAT(windows(file.erase("gemma3.attention.sliding_window")), ElementsAre(0, 0));
}

TEST(GgufSource, KeysThatChangeNothingAreTaken) {
  EXPECT_EQ(first_attention(edited("tiny_granite")
                                .set("granite.attention.head_count_kv", std::vector{1, 1})
                                .set("granite.feed_forward_length", std::vector{56, 56})
                                .set("granite.expert_count", 0)
                                .set("granite.attention.sliding_window", 0)
                                .set("granite.residual_scale", 0.0F)
                                .set("granite.rope.scaling.finetuned", true))
                .output_multiplier,
            1);
}

TEST(GgufSource, DamagedKeysAndTensorsAreNamed) {
  const auto copy = [] { return edited("tiny_qwen2"); };
  expect_invalid(copy().erase("qwen2.block_count"), "qwen2.block_count is missing");
  expect_invalid(copy().erase("qwen2.feed_forward_length"), "feed_forward_length is missing");
  expect_invalid(copy().set("qwen2.attention.head_count", 0), "head_count must be from 1");
  expect_invalid(copy().set("qwen2.rope.freq_base", NAN), "not a finite number");
  expect_invalid(copy().set("qwen2.feed_forward_length", 64), "has shape [40, 56, 1, 1]");
  expect_invalid(copy().set("qwen2.block_count", 3), "an item for each layer");
  expect_invalid(copy().erase_tensor("blk.1.ffn_up.weight"), "1.mlp.up_proj.weight is missing");
  expect_invalid(edited("tiny_gpt2").erase_tensor("blk.0.ffn_up.bias"), "c_fc.bias is missing");
}

TEST(GgufSource, ATensorThatWouldBeLeftOutIsRefused) {
  for (const auto& [name, text] : {std::pair{"output.bias", "\"output.bias\" has no place"},
                                   {"blk.0.attn_q_norm.weight", "has no place in a llama model"},
                                   {"blk.0.ffn_up.scale", "has no place"},
                                   {"blk.2.ffn_up.bias", "layers.2.mlp.up_proj.bias"}}) {
    GgufEditor file = edited("tiny_llama_biases");
    file.tensors[name] = file.tensors.at("output_norm.weight");
    expect_unsupported(file, text);
  }
  GgufEditor file = edited("tiny_llama_biases");
  file.tensors["blk.0.attn_v.bias"] = file.tensors.at("output_norm.weight");
  expect_invalid(file, "hold the same weights");
}

TEST(GgufSource, ABiasThatIsLeftOutIsZero) {
  const Attention block =
      first_attention(edited("tiny_llama_biases").erase_tensor("blk.0.attn_output.bias"));
  EXPECT_EQ(to_floats({&block.output.bias}), std::vector<float>(40));
  EXPECT_NE(to_floats({&block.value.bias}), std::vector<float>(64));
}

TEST(GgufSource, ALlamaWithAWindowIsAMistral) {
  GgufEditor file = edited("tiny_llama_biases");
  std::erase_if(file.tensors, [](const auto& tensor) { return tensor.first.ends_with(".bias"); });
  const Model llama = load(file).model;
  const Model mistral = load(file.set("llama.attention.sliding_window", 150)).model;
  EXPECT_EQ(llama.architecture, "llama");
  EXPECT_EQ(mistral.architecture, "mistral");
  for (const Attention* block : mistral.blocks_of<Attention>()) EXPECT_EQ(block->window, 150);
  EXPECT_TRUE(same_contents(llama.blocks_of<Attention>()[0]->key.weight,
                            mistral.blocks_of<Attention>()[0]->key.weight));
}

TEST(GgufSource, RopeScalingIsReadAsLlamaCppReadsIt) {
  GgufEditor file = edited("tiny_llama_biases");
  file.erase("llama.rope.scaling.type").erase("llama.rope.scaling.factor");
  EXPECT_EQ(first_attention(file).rope, Rope());
  EXPECT_EQ(first_attention(file.set("llama.rope.scale_linear", 2.0F)).rope->factor, 2);
  EXPECT_EQ(first_attention(file.set("llama.rope.scaling.type", "none")).rope, Rope());

  file = edited("tiny_qwen3");
  const double usual_gain = first_attention(file).rope->attention_factor;
  const std::string yarn = "qwen3.rope.scaling.yarn_";
  EXPECT_EQ(first_attention(file.set(yarn + "attn_factor", 0.88F)).rope->attention_factor,
            usual_gain);
  file.set(yarn + "attn_factor", 1.5F).set(yarn + "truncate", false);
  const Rope rope =
      *first_attention(file.set(yarn + "beta_fast", 16.0F).set(yarn + "beta_slow", 2.0F)).rope;
  EXPECT_THAT((std::array{rope.attention_factor, rope.fast_turns, rope.slow_turns}),
              ElementsAre(1.5, 16, 2));
  EXPECT_FALSE(rope.whole_dimensions);

  file = edited("llama_q4_k_m");
  file.tensors.at("rope_freqs.weight").data.replace(0, 4, 4, '\0');
  expect_invalid(file, "rope_freqs must hold positive numbers");
}

TEST(GgufSource, StatesItsSamplingDefaultsAndStopTokens) {
  GgufEditor file = edited("tiny_gpt2");
  EXPECT_EQ(load(file).generation.sampling.temperature, std::nullopt);
  const std::string key = "general.sampling.";
  file.set(key + "temp", 0.7F).set(key + "top_p", 0.95F).set(key + "min_p", 0.05F);
  file.set(key + "top_k", 20).set(key + "penalty_repeat", 1.1F).set(key + "penalty_last_n", 64);
  const GenerationConfig stated = load(file.set("tokenizer.ggml.eos_token_id", 7)).generation;
  EXPECT_THAT(stated.eos_tokens, ElementsAre(7));
  const SamplingOptions& sampling = stated.sampling;
  EXPECT_THAT((std::array{sampling.temperature, sampling.top_p, sampling.min_p,
                          sampling.repetition_penalty}),
              ElementsAre(0.7, 0.95, 0.05, 1.1));
  EXPECT_EQ(sampling.top_k, 20);
  EXPECT_EQ(sampling.penalty_window, 64);

  file.set(key + "top_k", -1).set(key + "penalty_last_n", 0);
  EXPECT_EQ(load(file).generation.sampling.top_k, 0);
  EXPECT_EQ(load(file).generation.sampling.repetition_penalty, std::nullopt);
  expect_unsupported(file.set(key + "mirostat", 2), "general.sampling.mirostat");
}

TEST(GgufSource, InterleavedRowsComeBackInOrderHoweverTheyAreAskedFor) {
  const Tensor queries = first_attention(edited("llama_q4_k_m")).query.weight;
  const RowReader read = queries.quantised->open();
  const QuantisedRow blank(queries.quantised->format, queries.columns);
  std::vector all(queries.rows, blank);
  read(0, all);
  for (const int first : {0, 61, 64, 125}) {
    std::vector some(7, blank);
    read(first, some);
    for (int i = 0; i < 7; ++i) EXPECT_EQ(some[i].codes, all[first + i].codes) << first + i;
  }

  const Tensor keys = first_attention(edited("tiny_llama_biases")).key.weight;
  const Model folder =
      read_checkpoint(*open_source(CRIA_TEST_DATA "/parity/tiny_llama_biases")).model;
  std::vector<Bits16> found(1500);
  std::vector<Bits16> expected(found.size());
  convert(keys, 13, Dtype::f16, found);
  convert(folder.blocks_of<Attention>()[0]->key.weight, 13, Dtype::f16, expected);
  EXPECT_EQ(found, expected);
}

TEST(GgufSource, ASplitFileNeedsAllOfItsOwnParts) {
  const TempFolder folder;
  const auto part = [](int number) {
    return "tiny_llama-0000" + std::to_string(number) + "-of-00003";
  };
  const auto put = [&](int number, const GgufEditor& file) {
    folder.write(part(number) + ".gguf", file.contents());
  };
  const auto loading = [&] {
    return read_checkpoint(*open_source(folder.path() / (part(1) + ".gguf")));
  };
  const auto is_invalid = [](const char* text) {
    return fails_with(ErrorCode::invalid_checkpoint, text);
  };
  put(1, edited(part(1)));
  put(2, edited(part(2)));
  EXPECT_THAT(loading, fails_with(ErrorCode::not_found, part(3)));
  put(3, edited(part(2)));
  EXPECT_THAT(loading, is_invalid("it is not part 3 of 3"));
  put(3, edited(part(2)).set("split.no", 2));
  EXPECT_THAT(loading, is_invalid("is in an earlier part too"));
  // Without the count, a lost head would pass for a tied one.
  put(2, edited(part(2)).erase_tensor("output.weight"));
  put(3, edited(part(3)).erase_tensor("output.weight"));
  EXPECT_THAT(loading, is_invalid("its parts hold 21 tensors, and should hold 22"));

  expect_invalid(edited(part(2)), "give the one that ends in -00001-of-00003.gguf");
  expect_invalid(edited(part(1)), "its name must end in -00001-of-00003.gguf");
}

}  // namespace
}  // namespace cria::testing
