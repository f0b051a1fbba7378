// Batching, streams and the engine's own life, through the public API.

#include <optional>
#include <thread>

#include "tests/engine/engine_test.h"

namespace cria::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

void expect_same_bits(const Result& a, const Result& b) {
  EXPECT_EQ(a.choices[0].tokens, b.choices[0].tokens);
  EXPECT_EQ(a.choices[0].logprobs, b.choices[0].logprobs);
  EXPECT_EQ(a.prompt_logprobs, b.prompt_logprobs);
}

/// Runs for far longer than any test waits.
Request endless() {
  Request request = nucleus("Hello", 500, 1);
  request.n = 1024;
  return request;
}

using Running = EngineTest;

TEST_P(Running, ReproducibleResultsSurviveBatchingChunkingAndPreemption) {
  std::vector<Request> requests;
  for (int index = 0; index < 6; ++index) {
    const std::string prompt(3 + 9 * index, static_cast<char>('a' + index));
    Request& request = requests.emplace_back(nucleus(prompt, 18, index));
    request.logprobs = 0;
    request.echo = index % 2 == 1;
    if (index % 3 == 0) request.sampling = {.temperature = 0, .frequency_penalty = 0.5};
  }
  const std::vector<Result> alone = open({.max_batch = 1, .reproducible = true}).generate(requests);
  const std::vector<Result> together = open({.reproducible = true}).generate(requests);
  Engine cramped =
      open({.max_batch = 4, .kv_tokens = 80, .max_step_tokens = 11, .reproducible = true});
  const std::vector<Result> preempted = cramped.generate(requests);
  EXPECT_GT(cramped.statistics().preemptions, 0);
  EXPECT_EQ(cramped.statistics().kv_tokens_in_use, 0);
  for (size_t index = 0; index < requests.size(); ++index) {
    expect_same_bits(together[index], alone[index]);
    expect_same_bits(preempted[index], alone[index]);
  }
}

TEST_P(Running, ALargeDecodeBatchAgreesWithASingleRequest) {
  // On the GPU, this many rows put cuBLAS inside the graph.
  Engine engine = open({.dtype = "f16", .max_batch = 70});
  Request request = greedy("Hi", 4);
  request.logprobs = 0;
  const Choice alone = engine.generate(request).choices[0];
  request.n = 70;
  for (const Choice& choice : engine.generate(request).choices) {
    EXPECT_EQ(choice.tokens, alone.tokens);
    EXPECT_THAT(choice.logprobs, ::testing::Pointwise(::testing::FloatNear(0.02F), alone.logprobs));
  }
}

TEST_P(Running, ADecodeStepIsOneGraphAndEightBytesASequence) {
  Engine engine = open();
  Request request = nucleus("Hello", 10, 1);
  request.n = 5;
  const Statistics before = engine.statistics();
  engine.generate(request);
  const Statistics after = engine.statistics();
  // One step for the prompt; the other choices start from it, a step behind.
  EXPECT_EQ(after.steps, 11);
  EXPECT_EQ(after.generated_tokens, 50);
  EXPECT_EQ(after.graph_launches, on_cuda() ? 10 : 0);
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

TEST_P(Running, ThreadsAndEnginesDoNotDisturbEachOther) {
  Engine first = open({.max_queue = 2, .reproducible = true});
  Engine second = open({.reproducible = true});
  const Request request = nucleus("Hello", 6, 9);
  std::vector<Result> results(6);
  {
    std::vector<std::jthread> threads;
    for (size_t index = 0; index < results.size(); ++index) {
      threads.emplace_back(
          [&, index] { results[index] = (index < 4 ? first : second).generate(request); });
    }
  }
  const Result expected = first.generate(request);
  for (const Result& result : results) expect_same_bits(result, expected);
}

TEST_P(Running, TheContextShrinksToTheCacheAndSaysSo) {
  std::vector<std::string> notices;
  const Engine engine = open(
      {.kv_tokens = 100, .on_log = [&](std::string_view line) { notices.emplace_back(line); }});
  EXPECT_EQ(engine.info().kv_tokens, 112);
  EXPECT_EQ(engine.info().max_context, 112);
  EXPECT_THAT(notices, ElementsAre(HasSubstr("112 tokens, not 512")));
}

TEST_P(Running, TooLittleMemoryIsRefusedWithTheFigures) {
  ModelConfig config = tiny_config();
  config.attention = {64, 64, 128};
  config.hidden_size = 8;
  TinyModel wide(config);
  EXPECT_THAT([&] { return Engine(wide.save(), {.device = GetParam(), .kv_tokens = 1 << 28}); },
              fails_with(ErrorCode::out_of_memory, "for a cache of 268435456 tokens"));
}

CRIA_ON_BOTH_DEVICES(Running);

}  // namespace
}  // namespace cria::testing
