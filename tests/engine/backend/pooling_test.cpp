// Embeddings beside sentence-transformers' and float64, and under every way of scheduling them.

#include "cria/json.h"
#include "engine/checkpoint/source.h"
#include "engine/request/embedding_job.h"
#include "engine/scheduler/pooled_sequence.h"
#include "tests/engine/embedding_test.h"
#include "tests/support/gguf_editor.h"
#include "tests/support/reference_model.h"

namespace cria::testing {
namespace {

class Pooling : public EngineTest {
 protected:
  static void expect_case(Engine& engine, const JsonView& expected) {
    const std::string text = expected.at("request").text();
    SCOPED_TRACE(text);
    const EmbeddingRequest request = json::parse_embedding_request(text);
    const Embeddings found = engine.embed(request);
    const std::vector<JsonView> vectors = expected.at("vectors").items();
    ASSERT_EQ(found.vectors.size(), vectors.size());
    for (size_t index = 0; index < vectors.size(); ++index) {
      const auto vector = vectors[index].as<std::vector<double>>();
      expect_same_direction(found.vectors[index], vector);
      expect_length(found.vectors[index], std::sqrt(dot_product(vector, vector)));
    }
    EXPECT_EQ(found.truncated, request.truncate ? std::vector{0} : std::vector<int>());
  }

  static void expect_parity(const std::string& name) {
    const EmbeddingVariant variant(name);
    Engine engine = variant.open({.device = GetParam(), .kv_tokens = 1024});
    for (const JsonView& expected : variant.expected.root().at("cases").items()) {
      expect_case(engine, expected);
    }
  }

  static void expect_gguf_parity(const std::string& family, uint32_t pooling_type) {
    const EmbeddingVariant variant(family);
    GgufEditor file(test_data() / "parity/gguf" / ("tiny_" + family + ".gguf"));
    variant.folder.write("a.gguf", file.set(family + ".pooling_type", pooling_type).contents());
    Engine engine(variant.folder.path() / "a.gguf", {.device = GetParam(), .kv_tokens = 1024});
    // The other cases need named prompts, which the format lacks.
    for (const int index : {0, 2})
      expect_case(engine, variant.expected.root().at("cases").item(index));
  }

  /// Makes `model` an embedding model that does not normalise.
  void save_pooled(const std::string& settings) {
    model.save(Dtype::f16);
    model.folder.write("modules.json", R"([
      {"path": "", "type": "sentence_transformers.models.Transformer"},
      {"path": "pool", "type": "sentence_transformers.models.Pooling"}])");
    std::filesystem::create_directory(model.folder.path() / "pool");
    model.folder.write("pool/config.json", settings);
  }

  /// Texts that share beginnings, and end before, at and after the ends of pages.
  static EmbeddingRequest related_texts() {
    const std::string text =
        "It was a bright cold day, and the harbour board had written to the keeper at last.";
    EmbeddingRequest request{.prompt = "A prompt of over a page: "};
    for (const size_t length : {40, 6, 7, 8, 40})
      request.input.emplace_back(text.substr(0, length));
    request.input.emplace_back(text.substr(60));
    return request;
  }

  void expect_same_bits_however_scheduled(const std::string& settings) {
    save_pooled(settings);
    const EmbeddingRequest request = related_texts();
    const Embeddings alone =
        open({.max_batch = 1, .prefix_cache = false, .reproducible = true}).embed(request);
    EXPECT_EQ(alone.cached_tokens, 0);

    Engine together = open({.reproducible = true});
    const Embeddings shared = together.embed(request);
    EXPECT_EQ(shared.vectors, alone.vectors);
    EXPECT_GT(shared.cached_tokens, 100) << "pages are shared within a step";
    const Embeddings again = together.embed(request);
    EXPECT_EQ(again.vectors, alone.vectors);
    EXPECT_GT(again.cached_tokens, shared.cached_tokens);

    Engine cramped =
        open({.max_batch = 3, .kv_tokens = 96, .max_step_tokens = 23, .reproducible = true});
    EXPECT_EQ(cramped.embed(request).vectors, alone.vectors);
    EXPECT_EQ(cramped.statistics().kv_tokens_in_use, 0);
  }
};
CRIA_ON_BOTH_DEVICES(Pooling);

TEST_P(Pooling, LastTokenMatchesSentenceTransformers) {
  for (const char* name : {"last", "qwen3"}) expect_parity(name);
}

TEST_P(Pooling, MeanMatchesSentenceTransformers) {
  for (const char* name : {"mean_without_prompt", "mean_cut_on_left", "gpt2"}) expect_parity(name);
}

TEST_P(Pooling, TextsAsChatsMatchSentenceTransformers) {
  for (const char* name : {"chat", "chat_with_reply"}) expect_parity(name);
}

TEST_P(Pooling, GgufMatchesSentenceTransformers) {
  expect_gguf_parity("qwen3", 3);
  expect_gguf_parity("gpt2", 1);
}

TEST_P(Pooling, QuantisingWhileLoadingKeepsTheDirection) {
  const EmbeddingVariant variant("gpt2");
  const EmbeddingRequest request{.input = {"Llamas hum."}};
  Engine rounded = variant.open({.device = GetParam(), .kv_tokens = 64, .quantize = "int8"});
  EXPECT_LT(rounded.info().weight_bytes, variant.open().info().weight_bytes);
  EXPECT_GT(
      dot_product(rounded.embed(request).vectors[0], variant.open().embed(request).vectors[0]),
      0.99);
}

TEST_P(Pooling, AWideModelMatchesFloat64) {
  // Wider than a block of either kernel, and the last matmul is split along its columns.
  ModelShape shape = tiny_shape();
  shape.layers = 1;
  shape.hidden_size = 2056;
  shape.intermediate_size = 512;
  shape.attention = {1, 1, 64};
  TinyModel wide(shape);
  model.shape = wide.shape;
  model.tensors = wide.tensors;
  save_pooled(R"({"pooling_mode": "mean"})");

  std::vector<Token> tokens(18);
  std::iota(tokens.begin(), tokens.end(), 40);
  Doubles mean(shape.hidden_size);
  for (const Doubles& state : reference_hidden_states(model, tokens)) {
    for (size_t i = 0; i < mean.size(); ++i) mean[i] += state[i] / std::ssize(tokens);
  }
  Engine engine = open({.kv_tokens = 64});
  const std::vector<float> whole = engine.embed({.input = {tokens}}).vectors.at(0);
  expect_same_direction(whole, mean);
  expect_length(whole, std::sqrt(dot_product(mean, mean)));

  mean.resize(1031);
  const std::vector<float> cut =
      engine.embed({.input = {tokens}, .dimensions = 1031, .normalize = true}).vectors.at(0);
  expect_same_direction(cut, mean);
  expect_length(cut, 1);
}

TEST_P(Pooling, TheLastTokenHasTheSameBitsHoweverItIsScheduled) {
  expect_same_bits_however_scheduled(R"({"pooling_mode": "lasttoken"})");
}

TEST_P(Pooling, AMeanHasTheSameBitsHoweverItIsScheduled) {
  if (simulated()) GTEST_SKIP() << "the next test takes the same paths";
  expect_same_bits_however_scheduled(R"({"pooling_mode": "mean"})");
}

TEST_P(Pooling, AMeanWithoutThePromptHasTheSameBitsHoweverItIsScheduled) {
  expect_same_bits_however_scheduled(R"({"pooling_mode": "mean", "include_prompt": false})");
}

TEST_P(Pooling, APreemptedMeanResumesWithTheSameBits) {
  save_pooled("{}");
  const EmbeddingRequest request{.input = {"It is preempted in its second page, and resumed."}};
  const Embeddings expected = open({.reproducible = true}).embed(request);

  const std::unique_ptr<Source> source = open_source(model.folder.path());
  const Checkpoint checkpoint = read_checkpoint(*source);
  const TextModel text = source->text_model({});
  JobContext context{*text.tokenizer, checkpoint.generation, model.shape.vocab_size, 64};
  std::string ignored;
  const std::unique_ptr<Backend> backend =
      open_backend(GetParam(), checkpoint,
                   {.dtype = Dtype::f16, .kv_tokens = 64, .reproducible = true}, ignored);

  for (const bool prefix_cache : {true, false}) {
    context.has_prefix_cache = prefix_cache;
    SequenceResources resources{context, PagePool(4, 4), Slots(1)};
    const auto channel = std::make_shared<Channel>(
        make_embedding_job(request, checkpoint.embedding.value_or(EmbeddingConfig()), context));
    const SequencePtr sequence = make_pooled_sequence(channel, 0, resources);
    Step step;
    StepResult result;
    for (const int end : {21, sequence->inputs()}) {
      step.clear();
      ASSERT_TRUE(sequence->start(nullptr, 0, step));
      sequence->append(end, step);
      backend->launch(step);
      backend->collect(result);
      sequence->preempt();
    }
    EXPECT_EQ(step.sequences.at(0).position, prefix_cache ? kPageTokens : 0);
    sequence->read(step.rows.at(0), result, 0);
    EXPECT_EQ(channel->embeddings.vectors, expected.vectors);
    EXPECT_EQ(channel->embeddings.prompt_tokens, expected.prompt_tokens);
  }
}

TEST_P(Pooling, MeansThatStartApartShareNoPage) {
  save_pooled(R"({"include_prompt": false})");
  const EmbeddingRequest late{.input = {"klmnopqrstuvwxyz0123456789"}, .prompt = "abcdefghij"};
  const EmbeddingRequest early{.input = {"defghijklmnopqrstuvwxyz0123456789"}, .prompt = "abc"};
  Engine engine = open({.reproducible = true});
  const Embeddings first = engine.embed(late);
  const Embeddings second = engine.embed(early);
  EXPECT_NE(second.vectors, first.vectors);
  EXPECT_EQ(second.vectors, open({.reproducible = true}).embed(early).vectors);
}

TEST_P(Pooling, ManyTextsShareAStepAndOnlyTheirVectorsComeBack) {
  save_pooled("{}");
  Engine engine = open();
  const Embeddings found = engine.embed({.input = std::vector<TextOrTokens>(12, "three")});
  const Statistics statistics = engine.statistics();
  EXPECT_EQ(statistics.steps, 1);
  EXPECT_EQ(statistics.prompt_tokens, 60);
  EXPECT_EQ(found.prompt_tokens, 60);
  EXPECT_EQ(statistics.bytes_to_host, on_cuda() ? 12 * sizeof(float) * model.shape.hidden_size : 0);
}

TEST_P(Pooling, NotANumberFailsItsOwnRequestAlone) {
  model.tensors.at("model.embed_tokens.weight").values['!' * model.shape.hidden_size] = NAN;
  save_pooled("{}");
  Engine engine = open({.reproducible = true});
  const std::string sound = "Two whole pages of sound tokens come first";
  EmbeddingStream spoilt = engine.submit_embedding({.input = {"fine", sound + "!"}});
  EmbeddingStream other = engine.submit_embedding({.input = {sound}});
  EXPECT_THAT([&] { spoilt.result(); }, fails_with(ErrorCode::numerical, "input[1] is NaN"));
  EXPECT_EQ(other.result().vectors, open({.reproducible = true}).embed({.input = {sound}}).vectors);
}

}  // namespace
}  // namespace cria::testing
