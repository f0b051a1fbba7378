// What a checkpoint states is honoured, or refused by name.

#include <fmt/format.h>

#include "engine/checkpoint/source.h"
#include "tests/engine/engine_test.h"

namespace cria::testing {
namespace {

class Stated : public ::testing::Test {
 protected:
  Stated() { model.save(); }

  [[nodiscard]] Engine open() const { return Engine(model.folder.path(), {.device = "cpu"}); }

  [[nodiscard]] Engine open_with(const std::string& members) const {
    model.folder.write("generation_config.json", "{" + members + "}");
    return open();
  }

  /// Greedy, with 'a' the likeliest token, then 'b', then 'c'.
  static Request ranked(std::optional<int> max_tokens) {
    return {.prompt = "Hi",
            .max_tokens = max_tokens,
            .sampling = {.temperature = 0, .logit_bias = {{'a', 300}, {'b', 200}, {'c', 100}}}};
  }

  [[nodiscard]] std::string text_with(const std::string& members, const Request& request) const {
    return open_with(members).generate(request).choices[0].text;
  }

  TinyModel model;
};

TEST_F(Stated, BansAndBiasesApply) {
  EXPECT_EQ(text_with(R"("suppress_tokens": [97, 98, 9999])", ranked(2)), "cc");
  EXPECT_EQ(text_with(R"("bad_words_ids": [[97]])", ranked(2)), "bb");
  EXPECT_EQ(text_with(R"("sequence_bias": [[[99], 250.0]])", ranked(2)), "cc");
  EXPECT_EQ(text_with(R"("sequence_bias": [[[97], -Infinity], [[98], -1e9]])", ranked(2)), "cc");
  EXPECT_EQ(text_with(R"("no_repeat_ngram_size": 1)", ranked(3)), "abc");
  EXPECT_EQ(text_with(R"("eos_token_id": 97, "bad_words_ids": [[97]])", ranked(2)), "");

  Request search = ranked(2);
  search.num_beams = 2;
  EXPECT_EQ(text_with(R"("suppress_tokens": [97])", search), "bb");
  EXPECT_THAT([&] { open_with(R"("renormalize_logits": true)").generate(search); },
              fails_with(ErrorCode::invalid_request, "renormalize_logits"));
}

TEST_F(Stated, StopStringsEndTheOutputAsEosDoes) {
  const std::string stops = R"("no_repeat_ngram_size": 1, "stop_strings": "bc")";
  Request request = ranked(3);
  request.stop = {"z"};
  EXPECT_EQ(text_with(stops, request), "a");
  request.ignore_eos = true;
  EXPECT_EQ(text_with(stops, request), "abc");
}

TEST_F(Stated, LengthsHoldUnlessTheRequestHasItsOwn) {
  EXPECT_EQ(text_with(R"("max_length": 5)", ranked({})), "aaa");
  EXPECT_EQ(text_with(R"("max_length": 5, "max_new_tokens": 1)", ranked({})), "a");
  EXPECT_EQ(text_with(R"("max_new_tokens": 1)", ranked(4)), "aaaa");
  EXPECT_EQ(text_with(R"("eos_token_id": 97, "min_length": 4)", ranked(9)), "bb");
  EXPECT_EQ(text_with(R"("eos_token_id": 97, "min_new_tokens": 3)", ranked(9)), "bbb");
  Request no_minimum = ranked(9);
  no_minimum.min_tokens = 0;
  EXPECT_EQ(text_with(R"("eos_token_id": 97, "min_new_tokens": 3)", no_minimum), "");
}

TEST_F(Stated, TheDefaultsThatTransformersSavesChangeNothing) {
  model.patch("config.json", R"({"max_position_embeddings": 40})");
  const std::string defaults = R"("max_length": 20, "min_length": 0, "num_beams": 1,
      "early_stopping": false, "typical_p": 1.0, "length_penalty": 1.0, "no_repeat_ngram_size": 0,
      "encoder_no_repeat_ngram_size": 0, "bad_words_ids": null, "num_return_sequences": 1,
      "forced_bos_token_id": null, "remove_invalid_values": false, "suppress_tokens": [],
      "begin_suppress_tokens": [], "epsilon_cutoff": 0.0, "eta_cutoff": 0.0, "token_healing": false,
      "encoder_repetition_penalty": 1.0, "num_beam_groups": 1, "diversity_penalty": 0.0,
      "cache_implementation": "hybrid", "pad_token_id": 0)";
  EXPECT_EQ(text_with(defaults, ranked({})), std::string(38, 'a'));
}

TEST_F(Stated, WhatGenerationCannotDoIsRefusedByName) {
  const std::pair<const char*, const char*> cases[] = {
      {"bad_words_ids", "[[1, 2]]"},
      {"begin_suppress_tokens", "[1]"},
      {"constraints", "[{}]"},
      {"dola_layers", R"("high")"},
      {"encoder_no_repeat_ngram_size", "2"},
      {"encoder_repetition_penalty", "2"},
      {"epsilon_cutoff", "0.1"},
      {"eta_cutoff", "0.1"},
      {"exponential_decay_length_penalty", "[5, 1.5]"},
      {"force_words_ids", "[[1]]"},
      {"forced_bos_token_id", "0"},
      {"forced_decoder_ids", "[[1, 2]]"},
      {"forced_eos_token_id", "0"},
      {"guidance_scale", "2"},
      {"max_time", "9"},
      {"num_beam_groups", "2"},
      {"num_beams", "2"},
      {"num_return_sequences", "2"},
      {"penalty_alpha", "0.6"},
      {"sequence_bias", "[[[1, 2], 1.0]]"},
      {"token_healing", "true"},
      {"top_h", "0.4"},
      {"typical_p", "0.9"},
      {"watermarking_config", "{}"}};
  for (const auto& [key, value] : cases) {
    EXPECT_THAT([&] { return open_with(fmt::format(R"("{}": {})", key, value)); },
                fails_with(ErrorCode::unsupported, key));
  }
  const std::pair<const char*, const char*> damaged[] = {
      {"bad_words_ids", "[1]"}, {"bad_words_ids", "[[9999]]"}, {"sequence_bias", "[[[1]]]"},
      {"sequence_bias", "{}"},  {"max_new_tokens", "-1"},      {"stop_strings", R"([""])"}};
  for (const auto& [key, value] : damaged) {
    EXPECT_THAT([&] { return open_with(fmt::format(R"("{}": {})", key, value)); },
                fails_with(ErrorCode::invalid_checkpoint, key));
  }
}

TEST_F(Stated, WhatWouldMakeItAnotherModelIsRefusedByName) {
  const std::pair<const char*, const char*> cases[] = {
      {"is_causal", "false"},
      {"is_encoder_decoder", "true"},
      {"per_layer_config", R"({"0": {"rms_norm_eps": 1}})"},
      {"transformers_weights", R"("other.safetensors")"}};
  for (const auto& [key, value] : cases) {
    model.save();
    model.patch("config.json", fmt::format(R"({{"{}": {}}})", key, value));
    EXPECT_THAT([&] { return open(); }, fails_with(ErrorCode::unsupported, key));
  }
  model.save();
  model.patch("config.json", R"({"is_causal": true, "transformers_weights": "model.safetensors"})");
  EXPECT_EQ(open().info().vocab_size, model.shape.vocab_size);
  model.folder.write("adapter_config.json", R"({"peft_type": "LORA"})");
  EXPECT_THAT([&] { return open(); }, fails_with(ErrorCode::unsupported, "adapter_config.json"));
}

TEST(StatedByGpt2, TheCommonNameOfASizeOverridesItsOwn) {
  TinyModel model(tiny_gpt2_shape());
  model.save();
  model.patch("config.json", R"({"num_attention_heads": 1})");
  const Model read = read_checkpoint(*open_source(model.folder.path())).model;
  EXPECT_EQ(read.blocks_of<Attention>().front()->heads.heads, 1);
}

TEST(StatedByGpt2, UnscaledScoresAreDividedOnlyByTheLayersDepth) {
  TinyModel model(tiny_gpt2_shape());
  model.save();
  const auto second_scale = [&](const std::string& patch) {
    model.patch("config.json", patch);
    const Model read = read_checkpoint(*open_source(model.folder.path())).model;
    return read.blocks_of<Attention>().at(1)->score_scale();
  };
  EXPECT_EQ(second_scale(R"({"scale_attn_weights": false})"), 1);
  EXPECT_EQ(second_scale(R"({"scale_attn_by_inverse_layer_idx": true})"), 0.5);
}

}  // namespace
}  // namespace cria::testing
