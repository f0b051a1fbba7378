// Batching, streams and the engine's own life, through the public API.

#include <atomic>
#include <cmath>
#include <optional>
#include <thread>

#include "tests/engine/engine_test.h"
#include "tests/support/random.h"

namespace cria::testing {
namespace {

using ::testing::ElementsAre;

/// Runs for far longer than any test waits.
Request endless() {
  Request request = nucleus("Hello", 500, 1);
  request.n = 1024;
  return request;
}

using Running = EngineTest;

TEST_P(Running, ALargeDecodeBatchAgreesWithASingleRequest) {
  // On the GPU, this many rows put cuBLAS inside the graph.
  Engine engine = open({.dtype = "f16", .max_batch = 70});
  Request request = greedy("Hi", 4);
  request.logprobs = 0;
  const Choice alone = engine.generate(request).choices[0];
  request.n = 70;
  // A real cuBLAS sums in an order of its own, so allow each path's whole error against float64.
  const float tolerance = on_cuda() ? 0.005F : 0;
  for (const Choice& choice : engine.generate(request).choices) {
    EXPECT_EQ(choice.tokens, alone.tokens);
    EXPECT_THAT(choice.logprobs,
                ::testing::Pointwise(::testing::FloatNear(tolerance), alone.logprobs));
  }
}

TEST_P(Running, ADecodeStepIsOneGraphAndEightBytesASequence) {
  Engine engine = open();
  Request request = nucleus("Hello", 10, 1);
  request.n = 5;
  const Statistics before = engine.statistics();
  engine.generate(request);
  const Statistics after = engine.statistics();
  EXPECT_EQ(after.steps, 10);
  EXPECT_EQ(after.decode_steps, 9);
  EXPECT_EQ(after.decode_tokens, 45);
  EXPECT_GT(after.step_seconds, after.decode_seconds);
  EXPECT_EQ(after.prompt_tokens, 5);
  EXPECT_EQ(after.generated_tokens, 50);
  EXPECT_EQ(after.graph_launches, on_cuda() ? 9 : 0);
  EXPECT_EQ(after.bytes_to_host, on_cuda() ? 8 * 50 : 0);
  EXPECT_EQ(after.device_allocations, before.device_allocations);
}

TEST_P(Running, StreamedPartsJoinUpToTheResult) {
  Engine engine = open({.reproducible = true});
  Request request = nucleus("Hello", 20, 5);
  request.n = 2;
  request.logprobs = 0;
  std::vector<Choice> joined(2);
  std::vector<int> endings(2);
  for (const Delta& delta : engine.submit(request)) {
    EXPECT_EQ(endings.at(delta.index), 0) << "a part came after the last";
    joined[delta.index].text += delta.text;
    std::ranges::copy(delta.tokens, std::back_inserter(joined[delta.index].tokens));
    std::ranges::copy(delta.logprobs, std::back_inserter(joined[delta.index].logprobs));
    endings[delta.index] += static_cast<int>(delta.finish_reason.has_value());
  }
  EXPECT_THAT(endings, ElementsAre(1, 1));
  const Result result = engine.generate(request);
  for (int index = 0; index < 2; ++index) {
    EXPECT_EQ(joined[index].text, result.choices[index].text);
    EXPECT_EQ(joined[index].text, engine.detokenize(result.choices[index].tokens));
    EXPECT_EQ(joined[index].tokens, result.choices[index].tokens);
    EXPECT_EQ(joined[index].logprobs, result.choices[index].logprobs);
  }
}

TEST_P(Running, CancellingOrDroppingAStreamFreesItsPlace) {
  Engine engine = open({.max_batch = 2, .max_queue = 1});
  Stream stream = engine.submit(endless());
  stream.next();
  EXPECT_THAT([&] { return engine.submit(endless()); }, fails_with(ErrorCode::queue_full, "full"));
  stream.cancel();
  EXPECT_EQ(stream.result().choices.back().finish_reason, FinishReason::cancelled);

  engine.submit(endless()).next();
  // These wait for room, where `submit` would refuse.
  EXPECT_EQ(engine.generate(std::vector(2, greedy("Hi", 2))).back().choices[0].tokens.size(), 2U);
  EXPECT_EQ(engine.statistics().kv_tokens_in_use, 0);
}

TEST_P(Running, AStreamOutlivesItsEngine) {
  std::optional<Engine> engine = open({.max_batch = 2});
  Stream running = engine->submit(endless());
  running.next();
  Stream waiting = engine->submit(endless());
  engine.reset();
  EXPECT_EQ(running.result().choices.back().finish_reason, FinishReason::cancelled);
  EXPECT_EQ(waiting.result().choices.front().finish_reason, FinishReason::cancelled);
}

TEST_P(Running, CancellingInterruptsAPrompt) {
  Engine engine = open({.max_batch = 1, .max_step_tokens = 1});
  Request request = greedy(std::string(500, 'a'), 0);
  request.echo = true;
  // The prompt may outrun this thread, but not every time.
  size_t scored = 500;
  for (int attempt = 0; attempt < 50 && scored == 500; ++attempt) {
    const int64_t steps = engine.statistics().steps;
    Stream stream = engine.submit(request);
    while (engine.statistics().steps == steps) std::this_thread::yield();
    stream.cancel();
    scored = stream.result().prompt_logprobs.size();
  }
  EXPECT_LT(scored, 500U);
  EXPECT_EQ(engine.statistics().kv_tokens_in_use, 0);
}

TEST_P(Running, ACallbackThatStopsOrThrowsEndsOnlyItsOwnRequest) {
  Engine engine = open({.max_batch = 3, .reproducible = true});
  const Request request = nucleus("Hello", 12, 2);
  std::string text;
  const Result whole = engine.generate(request, [&](const Delta& delta) {
    text += delta.text;
    return true;
  });
  EXPECT_EQ(text, whole.choices[0].text);
  EXPECT_EQ(whole.choices[0].finish_reason, FinishReason::length);

  Stream neighbour = engine.submit(request);
  EXPECT_EQ(neighbour.seed(), 2U);
  EXPECT_THROW(
      engine.generate(endless(), [](const Delta&) -> bool { throw std::range_error("mine"); }),
      std::range_error);
  int calls = 0;
  const Result stopped = engine.generate(endless(), [&](const Delta&) { return ++calls < 2; });
  EXPECT_EQ(calls, 2);
  EXPECT_EQ(stopped.choices.back().finish_reason, FinishReason::cancelled);
  expect_same_bits(neighbour.result(), whole);
}

TEST_P(Running, OneFailureAmongSeveralRequestsLosesNoOther) {
  std::vector<Request> requests(2, greedy("Hi", 3));
  for (int token = 0; token < model.shape.vocab_size; ++token) {
    requests[0].sampling.logit_bias[token] = -HUGE_VAL;
  }
  const std::vector<Result> results = open().generate(requests);
  EXPECT_EQ(results[0].error.value().code(), ErrorCode::numerical);
  EXPECT_FALSE(results[1].error.has_value());
  EXPECT_EQ(results[1].choices[0].tokens.size(), 3U);
}

TEST_P(Running, TwoEnginesDoNotDisturbEachOther) {
  Engine first = open({.max_queue = 2, .reproducible = true});
  const Request request = nucleus("Hello", 6, 9);
  std::vector<Result> results(4);
  {
    const std::jthread other([&] {
      for (int i = 0; i < 2; ++i) open({.dtype = "f16"}).generate(greedy("Something else", 4));
    });
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (Result& result : results) threads.emplace_back([&] { result = first.generate(request); });
  }
  const Result expected = open({.reproducible = true}).generate(request);
  for (const Result& result : results) expect_same_bits(result, expected);
}

// `make test-threads` runs this under ThreadSanitizer.
TEST_P(Running, SixteenThreadsSubmitAndCancel) {
  Engine engine = open({.max_batch = 8, .kv_tokens = 96, .reproducible = true});
  const Request request = nucleus("a prompt that fills a page", 10, 4);
  const std::vector<Token> expected = engine.generate(request).choices[0].tokens;
  const auto work = [&](int seed, int rounds) {
    Random random(seed);
    for (int round = 0; round < rounds; ++round) {
      Stream stream = engine.submit(request);
      for (int parts = random.between(0, 3); parts > 0; --parts) stream.next();
      if (random.chance(0.25)) continue;
      std::jthread canceller;
      if (random.chance(0.5)) canceller = std::jthread([&] { stream.cancel(); });
      const Choice choice = stream.result().choices[0];
      EXPECT_TRUE(
          std::ranges::equal(choice.tokens, std::span(expected).first(choice.tokens.size())));
      EXPECT_EQ(choice.tokens.size() == expected.size(),
                choice.finish_reason == FinishReason::length);
      EXPECT_LE(engine.statistics().running_sequences, 8);
    }
  };
  {
    std::vector<std::jthread> threads;
    threads.reserve(16);
    for (int seed = 0; seed < 16; ++seed) threads.emplace_back(work, seed, simulated() ? 1 : 40);
  }
  EXPECT_EQ(engine.generate(request).choices[0].tokens, expected);
  EXPECT_EQ(engine.statistics().kv_tokens_in_use, 0);
}

CRIA_ON_BOTH_DEVICES(Running);

}  // namespace
}  // namespace cria::testing
