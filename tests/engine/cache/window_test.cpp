// Layers with a sliding window free their old pages, and an 8-bit cache takes half the bytes.

#include "cria/estimate.h"
#include "engine/backend/cache_layout.h"
#include "engine/backend/fit_capacity.h"
#include "engine/cache/page_table.h"
#include "tests/engine/engine_test.h"
#include "tests/support/random.h"

namespace cria::testing {
namespace {

/// Every sixth layer is full, as in Gemma 3.
ModelShape sliding_shape(int layers, int window) {
  ModelShape shape = tiny_shape();
  shape.architecture = "qwen3";
  shape.attention = {2, 1, 32};
  shape.max_context = 1 << 17;
  shape.layers = layers;
  for (int layer = 1; layer <= layers; ++layer)
    shape.windows.push_back(layer % 6 == 0 ? 0 : window);
  return shape;
}

Model model_of(const ModelShape& shape) {
  return bench::made_up_checkpoint(config_json(shape)).model;
}

TEST(CacheLayouts, WasteUnderATenthAndGiveEveryLayerItsOwnBytes) {
  for (int layers = 1; layers <= 64; ++layers) {
    Model model = model_of(sliding_shape(layers, 1024));
    // In every other model, full layers take half as much, as in Gemma 4.
    for (int layer = 5; layers % 2 == 0 && layer < layers; layer += 6) {
      std::get<Attention>(model.layers[layer][0]).heads.head_dim = 16;
    }
    const CacheLayout layout(model, {});
    std::vector<int> owners(layout.windows.size() * layout.slabs * layout.slab_bytes);
    for (size_t layer = 0; const auto& [cache, slab, offset, is_own] : layout.places) {
      const int window = model.blocks_of<Attention>()[layer++]->window;
      EXPECT_TRUE(layout.windows.at(cache.table) == window || (cache.table == 0 && layers < 6));
      ASSERT_LT(slab, layout.slabs);
      ASSERT_LE(offset + cache.page_bytes(), layout.slab_bytes);
      const size_t first = (cache.table * layout.slabs + slab) * layout.slab_bytes + offset;
      for (size_t byte = 0; byte < cache.page_bytes(); ++byte) ASSERT_EQ(owners[first + byte]++, 0);
    }
    EXPECT_LT(10 * std::ranges::count(owners, 0), std::ssize(owners)) << layers;
  }
}

TEST(CacheLayouts, HaveFewGroups) {
  EXPECT_THAT(CacheLayout(model_of(sliding_shape(48, 1024)), {}).windows,
              ::testing::ElementsAre(0, 1024, 1024, 1024, 1024, 1024));
  EXPECT_THAT(CacheLayout(model_of(sliding_shape(48, 1024)), {.max_context = 1024}).windows,
              ::testing::ElementsAre(0));
}

TEST(CacheSizes, FiveWindowedLayersToEachFullOneNeedUnderAQuarterAt32k) {
  ModelShape shape = sliding_shape(48, 1024);
  shape.attention = {16, 8, 256};
  const Model model = model_of(shape);
  const BackendOptions options{.max_context = 32768};
  const Capacity capacity = wanted_capacity(model, options, /*default_step_tokens=*/2048);
  EXPECT_EQ(capacity.context, 32768);
  const size_t keeping_everything = size_t{32768} * 48 * 2 * 8 * 256 * sizeof(Bits16);
  EXPECT_LT(capacity.cache_bytes(), keeping_everything / 4);
}

TEST(CacheSizes, EightBitsTakeAtMost54PercentAndTheErrorOffersThem) {
  ModelShape shape = tiny_shape();
  shape.max_context = 1 << 16;
  TinyModel model(shape);
  EngineOptions options{.device = "cpu", .max_batch = 1, .max_context = 1 << 16};
  const ModelInfo wide = estimate(model.save(), options).info;
  options.kv_dtype = "int8";
  const ModelInfo narrow = estimate(model.folder.path(), options).info;
  EXPECT_EQ(narrow.kv_dtype, "int8");
  EXPECT_EQ(narrow.cache_bytes_per_token, 2 * 2 * (64 + 2 * 2));
  EXPECT_LE(100 * narrow.cache_bytes, 54 * wide.cache_bytes);

  options.memory_budget = narrow.weight_bytes + narrow.working_bytes + narrow.cache_bytes;
  EXPECT_TRUE(estimate(model.folder.path(), options).fits);
  options.kv_dtype = "auto";
  EXPECT_THAT(estimate(model.folder.path(), options).problem,
              ::testing::HasSubstr("it would fit with kv_dtype int8"));
  options.kv_dtype = "q8_0";
  EXPECT_THAT([&] { Engine(model.folder.path(), options); },
              fails_with(ErrorCode::invalid_option, "kv_dtype must be auto or int8"));
}

TEST(CacheSizes, TheAdvisedBudgetAllowsForWindows) {
  TinyModel model(sliding_shape(12, 256));
  EngineOptions options{.device = "cpu", .max_context = 1 << 16};
  const ModelInfo ample = estimate(model.save(), options).info;
  const uint64_t model_bytes = ample.weight_bytes + ample.working_bytes;
  const uint64_t keeping_everything = ample.cache_bytes_per_token << 16;
  options.memory_budget = model_bytes + keeping_everything / 20;
  const std::string problem = estimate(model.folder.path(), options).problem;
  const std::string_view advice = "with memory_budget ";
  ASSERT_THAT(problem, ::testing::HasSubstr(advice));
  const uint64_t advised = std::stoul(problem.substr(problem.find(advice) + advice.size())) << 20;
  EXPECT_LT(advised, model_bytes + keeping_everything / 4);
}

TEST(PageTables, ALongReplyTakesNewMemoryBeforeItEvictsItsPromptsWindow) {
  const Capacity capacity{.step_tokens = 16, .windows = {0, 128}};
  PagePool pool(/*pages=*/1000, /*spare_pages=*/0);
  const CacheSalt salt;
  const PageTable::Text text{salt, [](int position) { return position; }};
  constexpr int kPrompt = 330;
  PageTable first(pool, capacity);
  for (int tokens = 1; tokens < 2 * kPrompt; ++tokens) {
    first.grow(tokens);
    first.add_to_prefix_cache(tokens, text);
    first.slide(tokens, kPrompt);
  }
  first.clear();
  EXPECT_EQ(PageTable(pool, capacity).reuse_prefix(kPrompt, text), 320);
}

class Windows : public DeviceTest {
 protected:
  static constexpr int kWindow = 20;

  Windows() { model.save(); }

  Engine open(EngineOptions options) {
    options.device = GetParam();
    options.reproducible = true;
    return Engine(model.folder.path(), options);
  }

  /// A cache in which every layer could keep 80 tokens.
  Engine open_small(EngineOptions options = {}) {
    options.kv_tokens = 80;
    options.max_step_tokens = 16;
    options.max_batch = 4;
    return open(options);
  }

  static Request continuing(const std::vector<Token>& prompt, int max_tokens) {
    Request request = greedy("", max_tokens);
    request.prompt = prompt;
    request.logprobs = 0;
    return request;
  }

  static ModelShape three_layers() {
    ModelShape shape = sliding_shape(3, kWindow);
    shape.windows.back() = 0;
    return shape;
  }

  TinyModel model{three_layers()};
  Random random{1};
};

TEST_P(Windows, PenaltiesBeamsDraftsAndPreemptionGiveTheBitsOfAnAmpleCache) {
  const std::vector<Token> repeated = random.tokens(12, 256);
  std::vector<Token> prompt;
  while (prompt.size() < 80) prompt.insert(prompt.end(), repeated.begin(), repeated.end());
  std::vector<Request> requests(4, continuing(prompt, 14));
  // It can only repeat itself, so a lookup has something to draft.
  requests[0].allowed_token_ids = {repeated[0], repeated[1]};
  requests[1].sampling = {.temperature = 1, .repetition_penalty = 1.5, .seed = 1};
  requests[1].prompt = random.tokens(90, 256);
  requests[2].sampling = {.temperature = 1, .seed = 2};
  requests[2].n = 2;
  requests[3] = continuing(random.tokens(60, 256), 5);
  requests[3].num_beams = 2;

  for (const char* kv_dtype : {"auto", "int8"}) {
    // No page is used twice here, so it would not matter if one were freed too soon.
    const std::vector<Result> expected =
        open({.max_batch = 2, .kv_tokens = 1024, .kv_dtype = kv_dtype}).generate(requests);
    Engine small = open_small({.draft = "lookup", .draft_tokens = 3, .kv_dtype = kv_dtype});
    EXPECT_GT(small.info().max_context, small.info().kv_tokens);
    const std::vector<Result> results = small.generate(requests);
    for (int again = 0; again < 2; ++again)
      expect_same_bits(small.generate(requests[0]), expected[0]);
    for (size_t index = 0; index < results.size(); ++index)
      expect_same_bits(results[index], expected[index]);
    EXPECT_EQ(results[2].choices[1].logprobs, expected[2].choices[1].logprobs);
    EXPECT_GT(small.statistics().drafted_tokens, 0);
    EXPECT_GT(small.statistics().preemptions, 0);
    EXPECT_GT(small.statistics().cached_tokens, 0);
    EXPECT_EQ(small.statistics().kv_tokens_in_use, 0);
  }
}

TEST_P(Windows, AChatsNextTurnStartsFromTheLastThoughTheCacheIsFull) {
  Engine engine = open({.max_batch = 1, .kv_tokens = 144, .max_step_tokens = 16});
  std::vector<Token> chat = random.tokens(130, 256);
  engine.generate(continuing(chat, 40));
  // The template writes the prompt's last tokens and the reply differently the second time.
  chat.resize(126);
  std::ranges::copy(random.tokens(30, 256), std::back_inserter(chat));
  const Result next = engine.generate(continuing(chat, 2));
  EXPECT_EQ(next.cached_tokens, 112);
  expect_same_bits(next, open({.max_batch = 1, .kv_tokens = 160}).generate(continuing(chat, 2)));
}

// The first cannot know where others will part from it, and its pages there are the first to go.
TEST_P(Windows, ASystemPromptIsReusedOnceTwoRequestsHaveShownIt) {
  Engine engine = open({.max_batch = 1, .kv_tokens = 160, .max_step_tokens = 16});
  const std::vector<Token> system = random.tokens(64, 256);
  std::vector<int> cached;
  for (int turn = 0; turn < 4; ++turn) {
    std::vector<Token> prompt = system;
    std::ranges::copy(random.tokens(110, 256), std::back_inserter(prompt));
    cached.push_back(engine.generate(continuing(prompt, 1)).cached_tokens);
  }
  EXPECT_THAT(std::span(cached).last(2), ::testing::Each(64));
}

CRIA_ON_BOTH_DEVICES(Windows);

}  // namespace
}  // namespace cria::testing
