// What a request reports beside its tokens, and requests that only warm the cache.

#include "tests/engine/engine_test.h"

namespace cria::testing {
namespace {

class Reporting : public EngineTest {
 protected:
  static std::vector<int> progress_of(Engine& engine, Request request) {
    request.report_progress = true;
    std::vector<int> done;
    bool has_output = false;
    engine.generate(request, [&](const Delta& delta) {
      has_output |= !delta.prompt_progress;
      if (!delta.prompt_progress) return true;
      EXPECT_FALSE(has_output);
      EXPECT_EQ(delta.prompt_progress->total, 40);
      done.push_back(delta.prompt_progress->done);
      return true;
    });
    return done;
  }
};
CRIA_ON_BOTH_DEVICES(Reporting);

TEST_P(Reporting, AWarmedPromptComesFromTheCacheAndChangesNoBit) {
  Engine engine = open({.max_batch = 2, .max_step_tokens = 16, .reproducible = true});
  Request warming = greedy(std::string(32, 'a'), 0);
  warming.n = 2;
  const Result warmed = engine.generate(warming);
  EXPECT_EQ(warmed.choices[1].finish_reason, FinishReason::length);
  EXPECT_THAT(warmed.prompt_logprobs, ::testing::IsEmpty());
  EXPECT_EQ(engine.statistics().generated_tokens, 0);

  Request request = greedy(std::string(33, 'a'), 2);
  request.logprobs = 0;
  const Result result = engine.generate(request);
  EXPECT_EQ(result.cached_tokens, 32);
  request.cache_prompt = false;
  expect_same_bits(result, engine.generate(request));
}

TEST_P(Reporting, APromptsProgressComesStepByStep) {
  Engine engine = open({.max_batch = 2, .max_step_tokens = 16});
  Request request = greedy(std::string(40, 'a'), 1);
  EXPECT_THAT(progress_of(engine, request), ::testing::ElementsAre(16, 32, 40));
  request.n = 2;
  EXPECT_THAT(progress_of(engine, request), ::testing::ElementsAre(40));
  request = greedy(std::string(40, 'b'), 0);
  request.echo = true;
  EXPECT_EQ(progress_of(engine, request).back(), 40);
}

TEST(ResultTimings, FollowTheRequestsWay) {
  TinyModel model;
  Engine engine(model.save(), {.device = "cpu", .max_batch = 1, .threads = 1});
  Request request = greedy("Hi", 20);
  request.stop = {"x", "bb"};
  request.sampling.logit_bias = {{'b', 100}};
  Stream first = engine.submit(greedy("Hi", 50));
  const Result result = engine.generate(request);
  EXPECT_EQ(result.choices[0].stop_string, "bb");
  EXPECT_EQ(first.result().choices[0].stop_string, std::nullopt);
  const auto [queue, first_token, total] = result.timings;
  EXPECT_GT(queue, 0);
  EXPECT_GT(first_token, queue);
  EXPECT_GT(total, first_token);
}

}  // namespace
}  // namespace cria::testing
