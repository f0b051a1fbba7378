#include "cria/estimate.h"
#include "tests/engine/engine_test.h"
#include "tests/support/random.h"
#include "tests/support/test_data.h"

namespace cria::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;

class Offload : public DeviceTest {
 protected:
  /// It states the step, or a shorter one would make the room.
  static EngineOptions roomy() {
    return {.device = GetParam(), .max_batch = 2, .kv_tokens = 320, .max_step_tokens = 320};
  }

  /// With room for only this share of the weights.
  static EngineOptions cramped(const std::filesystem::path& model, double share,
                               EngineOptions options = roomy()) {
    const ModelInfo whole = estimate(model, options).info;
    options.memory_budget = whole.working_bytes + whole.cache_bytes +
                            static_cast<uint64_t>(share * static_cast<double>(whole.weight_bytes));
    options.offload = true;
    return options;
  }

  /// A prompt for which weights are brought over first, and one for which they are read in place.
  static void expect_the_same_bits(const std::filesystem::path& model, double share,
                                   const EngineOptions& options = roomy()) {
    Engine whole(model, options);
    Engine offloaded(model, cramped(model, share, options));
    EXPECT_GT(offloaded.info().offloaded_bytes, 0U);
    EXPECT_EQ(offloaded.info().weight_bytes + offloaded.info().offloaded_bytes,
              whole.info().weight_bytes);
    for (const int length : {70, 9}) {
      Request request = greedy("", 3);
      request.prompt = Random(length).tokens(length, 256);
      request.logprobs = 0;
      expect_same_bits(offloaded.generate(request), whole.generate(request));
    }
    EXPECT_EQ(offloaded.statistics().graph_launches, whole.statistics().graph_launches);
  }

  static ModelShape routed_shape() {
    ModelShape shape = tiny_shape();
    shape.architecture = "mixtral";
    shape.layers = 4;
    shape.routing = {.experts = 8, .chosen = 2};
    return shape;
  }
};

TEST_P(Offload, ExpertsGiveTheSameBits) {
  expect_the_same_bits(TinyModel(routed_shape()).save(), 0.5);
}

TEST_P(Offload, ADenseModelGivesTheSameBits) {
  ModelShape shape = tiny_shape();
  shape.layers = 4;
  TinyModel model(shape);
  expect_the_same_bits(model.save(), 0.2);
}

TEST_P(Offload, QuantisedExpertsAndLayerEmbeddingsGiveTheSameBits) {
  expect_the_same_bits(test_data() / "parity/gguf/gemma4_q4_0.gguf", 0.4);
}

TEST_P(Offload, TheEmbeddingGoesFirstAndThenWholeLayersOfExperts) {
  TinyModel model(routed_shape());
  const ModelShape& shape = model.shape;
  const std::filesystem::path& folder = model.save();
  const double table = 2.0 * shape.vocab_size * shape.hidden_size;
  const double layer = 2.0 * 8 * 3 * shape.intermediate_size * shape.hidden_size;
  const auto offloaded = [&](double share) {
    return static_cast<double>(estimate(folder, cramped(folder, share)).info.offloaded_bytes);
  };
  EXPECT_EQ(offloaded(1), 0);
  EXPECT_EQ(offloaded(0.999), table);
  // A layer's gates and ups also need room on the card, for long prompts.
  EXPECT_EQ(offloaded(0.75), table + 2 * layer);
}

TEST_P(Offload, TheRefusalSuggestsItAndANoticeSaysWhatItCosts) {
  TinyModel model(routed_shape());
  EngineOptions options = cramped(model.save(), 0.5);
  const Estimate with = estimate(model.folder.path(), options);
  EXPECT_GT(with.info.bus_tokens_per_second, 0);
  EXPECT_THAT(with.notices, Contains(HasSubstr("stay in the host's memory; the bus allows")));
  options.offload = false;
  EXPECT_THAT([&] { return Engine(model.folder.path(), options); },
              fails_with(ErrorCode::out_of_memory, "with offload, at "));
}

TEST_P(Offload, ADefaultCacheKeepsOnlyWhatTheContextAndItsWindowsNeed) {
  ModelShape shape = tiny_mistral_shape();
  shape.layers = 16;
  shape.windows.resize(16, 133);
  shape.max_context = 32768;
  TinyModel model(shape);
  const std::filesystem::path& folder = model.save();
  EngineOptions options{.device = GetParam(), .max_step_tokens = 128, .offload = true};
  EXPECT_EQ(estimate(folder, options).info.max_context, 32768);  // it fits, so nothing changes

  EngineOptions modest = options;
  modest.max_batch = 1;
  modest.max_context = 8192;
  options.max_batch = 1;
  options.memory_budget = cramped(folder, 0.7, modest).memory_budget;
  const ModelInfo info = estimate(folder, options).info;
  EXPECT_GE(info.max_context, 8192);
  const uint64_t used = info.weight_bytes + info.cache_bytes + info.working_bytes;
  EXPECT_LE(used, options.memory_budget);
  EXPECT_GT(info.offloaded_bytes, 0U);
  EXPECT_LT(info.offloaded_bytes, info.weight_bytes);
}

TEST_P(Offload, ADraftModelStaysOnTheCard) {
  TinyModel model(routed_shape());
  TinyModel draft;
  EngineOptions options = roomy();
  options.draft = draft.save();
  options.draft_tokens = 2;
  options.reproducible = true;
  expect_the_same_bits(model.save(), 0.6, options);
}

INSTANTIATE_TEST_SUITE_P(, Offload, ::testing::Values("cuda"),
                         [](const auto& instance) { return instance.param; });

TEST(OffloadOnCpu, ChangesNothing) {
  TinyModel model;
  EngineOptions options{.device = "cpu", .draft = model.save()};
  const ModelInfo plain = estimate(model.folder.path(), options).info;
  options.offload = true;
  const Engine engine(model.folder.path(), options);
  EXPECT_EQ(engine.info().offloaded_bytes, 0U);
  EXPECT_EQ(engine.info().cache_bytes, plain.cache_bytes);
}

}  // namespace
}  // namespace cria::testing
