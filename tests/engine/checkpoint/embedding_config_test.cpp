// Which files make an embedding model, and which of their settings are refused.

#include <fmt/format.h>

#include "engine/checkpoint/checkpoint.h"
#include "engine/checkpoint/source.h"
#include "tests/engine/embedding_test.h"
#include "tests/support/gguf_editor.h"

namespace cria::testing {
namespace {

Checkpoint embedding_model_with(const std::string& file, const std::string& text) {
  const EmbeddingVariant variant("qwen3");
  // A config gains the text as further keys.
  const std::string config = read_file(variant.folder.path() / "config.json");
  variant.folder.write(
      file, file == "config.json" ? config.substr(0, config.rfind('}')) + "," + text + "}" : text);
  return read_checkpoint(*open_source(variant.folder.path()));
}

std::string modules_ending(const std::string& type, const std::string& pooling = "1_Pooling") {
  return fmt::format(R"([{{"path": "", "type": "sentence_transformers.models.Transformer"}},
                         {{"path": "{}", "type": "sentence_transformers.models.Pooling"}},
                         {{"path": "2", "type": "{}"}}])",
                     pooling, type);
}

TEST(EmbeddingFiles, WhatWouldChangeAVectorAndIsNotBuiltIsRefusedByName) {
  const std::string cases[][3] = {
      {"modules.json", modules_ending("sentence_transformers.models.Dense"), "models.Dense"},
      {"modules.json", modules_ending("custom_st.Normalize"), "custom_st.Normalize"},
      {"modules.json", R"([{"path": "", "type": "sentence_transformers.models.Transformer"}])",
       "no Pooling"},
      {"1_Pooling/config.json", R"({"pooling_mode_cls_token": true})", R"("cls")"},
      {"1_Pooling/config.json", R"({"pooling_mode": "weightedmean"})", "weightedmean"},
      {"1_Pooling/config.json", R"({"pooling_mode": ["mean", "lasttoken"]})",
       "mean with lasttoken"},
      {"sentence_bert_config.json", R"({"do_lower_case": true})", "do_lower_case"},
      {"sentence_bert_config.json", R"({"query_length": 32})", "query_length"},
      {"sentence_bert_config.json", R"({"transformer_task": "fill-mask"})", "fill-mask"},
      {"sentence_bert_config.json", R"({"config_kwargs": {"is_causal": false}})", "is_causal"},
      {"sentence_bert_config.json", R"({"processing_kwargs": {"text": {}}})", R"("text")"},
      {"config_sentence_transformers.json", R"({"model_type": "SparseEncoder"})", "SparseEncoder"},
      {"config.json", R"("is_causal": false)", "is_causal"},
      {"config.json", R"("use_bidirectional_attention": true)", "use_bidirectional_attention"},
      {"config.json", R"("architectures": ["Qwen3BiModel"])", "bidirectional"},
      {"config.json", R"("auto_map": {"AutoModel": "modeling.Mine"})", "modeling.Mine"},
      {"config.json", R"("model_type": "xlm-roberta")",
       "roberta\" is not supported: it is an encoder"},
  };
  for (const auto& one : cases) {
    EXPECT_THAT([&] { embedding_model_with(one[0], one[1]); },
                fails_with(ErrorCode::unsupported, one[2]));
  }
}

TEST(EmbeddingFiles, ADamagedOneIsNamed) {
  const std::string normalize = "sentence_transformers.models.Normalize";
  EXPECT_THAT([&] { embedding_model_with("modules.json", modules_ending(normalize, "../x")); },
              fails_with(ErrorCode::invalid_checkpoint, "inside the checkpoint's"));
  EXPECT_THAT([&] { embedding_model_with("modules.json", modules_ending(normalize, "absent")); },
              fails_with(ErrorCode::not_found, "absent/config.json"));
  EXPECT_THAT(
      [] {
        embedding_model_with("config_sentence_transformers.json",
                             R"({"default_prompt_name": "a"})");
      },
      fails_with(ErrorCode::invalid_checkpoint, "default_prompt_name"));
}

TEST(EmbeddingFiles, ARerankerStillGenerates) {
  const Checkpoint reranker = embedding_model_with("config_sentence_transformers.json",
                                                   R"({"model_type": "CrossEncoder"})");
  EXPECT_FALSE(reranker.embedding);
  EXPECT_FALSE(reranker.model.head.pools);
}

TEST(EmbeddingFiles, AGgufsPoolingTypeDecides) {
  GgufEditor file(test_data() / "parity/gguf/tiny_qwen2.gguf");
  const TempFolder folder;
  const auto open = [&](uint32_t type) {
    folder.write("a.gguf", file.set("qwen2.pooling_type", type).contents());
    return Engine(folder.path() / "a.gguf", {.device = "cpu"});
  };
  const ModelInfo generating = open(0).info();
  EXPECT_FALSE(generating.embedding);
  EXPECT_EQ(open(3).info().parameters, generating.parameters - 288 * 40) << "no head is loaded";
  EXPECT_THAT([&] { open(2); }, fails_with(ErrorCode::unsupported, "CLS"));
  EXPECT_THAT([&] { open(4); }, fails_with(ErrorCode::unsupported, "RANK"));
  const auto named = [&] { open(3).embed({.input = {"a"}, .prompt_name = "query"}); };
  EXPECT_THAT(named, fails_with(ErrorCode::invalid_request, "spell it out"));

  const std::vector<Token> ended = {open(3).tokenize("a").back(), 5};
  const Embeddings expected = open(3).embed({.input = {ended}});
  file.erase_tensor("output.weight")
      .set("tokenizer.ggml.add_bos_token", false)
      .set("tokenizer.ggml.add_eos_token", true)
      .set("tokenizer.ggml.eos_token_id", 5U);
  EXPECT_EQ(open(3).embed({.input = {"a"}}).vectors, expected.vectors);

  file.set("qwen2.attention.causal", false);
  EXPECT_THAT([&] { open(3); }, fails_with(ErrorCode::unsupported, "attention.causal"));
  file.set("general.architecture", std::string("nomic-bert"));
  EXPECT_THAT([&] { open(3); }, fails_with(ErrorCode::unsupported, "it is an encoder"));
}

}  // namespace
}  // namespace cria::testing
