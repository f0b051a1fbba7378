// The prefix cache, and that nothing about batching or caching changes a reproducible result.

#include <cmath>
#include <thread>

#include "tests/engine/engine_test.h"
#include "tests/support/random.h"
#include "tests/support/test_data.h"

namespace cria::testing {
namespace {

Request from_ids(const std::vector<Token>& prompt, int max_tokens) {
  Request request = greedy("", max_tokens);
  request.prompt = prompt;
  request.logprobs = 0;
  return request;
}

/// Greedy and sampled, scored and not, with prompts that often start alike.
std::vector<Request> mixed_requests(int count, int max_tokens) {
  Random random(1);
  const std::vector<Token> common = random.tokens(34, 256);
  std::vector<Request> requests;
  for (int index = 0; index < count; ++index) {
    std::vector<Token> prompt = random.tokens(random.between(1, 45), 256);
    if (index % 2 == 0)
      std::copy_n(common.begin(), std::min(prompt.size(), common.size()), prompt.begin());
    Request& request = requests.emplace_back(from_ids(prompt, random.between(1, max_tokens)));
    if (index < 4) request = from_ids(random.tokens(15, 256), 12);  // these outgrow a small cache
    request.echo = index % 7 == 0;
    request.sampling = {.temperature = index % 3 * 0.7, .repetition_penalty = 1.2, .seed = index};
  }
  return requests;
}

using Caching = EngineTest;

TEST_P(Caching, ReproducibleResultsAreTheSameBitsHoweverTheyAreRun) {
  std::vector<Request> requests = mixed_requests(64, simulated() ? 7 : 30);
  const std::vector<Result> alone =
      open({.max_batch = 1, .prefix_cache = false, .reproducible = true}).generate(requests);
  const auto expect_as_alone = [&](const std::vector<Result>& results, const char* how) {
    SCOPED_TRACE(how);
    for (size_t index = 0; index < alone.size(); ++index)
      expect_same_bits(results[index], alone[index]);
  };

  Engine engine = open({.kv_tokens = 8192, .reproducible = true});
  expect_as_alone(engine.generate(requests), "in a batch of 64");
  const int64_t cached_when_cold = engine.statistics().cached_tokens;
  expect_as_alone(engine.generate(requests), "with a warm cache");
  EXPECT_GT(engine.statistics().cached_tokens, 2 * cached_when_cold);

  Engine cramped =
      open({.max_batch = 8, .kv_tokens = 96, .max_step_tokens = 23, .reproducible = true});
  expect_as_alone(cramped.generate(requests), "chunked and preempted");
  EXPECT_GT(cramped.statistics().preemptions, 0);
  EXPECT_EQ(cramped.statistics().kv_tokens_in_use, 0);

  std::ranges::reverse(requests);
  std::vector<Result> reversed = open({.kv_tokens = 8192, .reproducible = true}).generate(requests);
  std::ranges::reverse(reversed);
  expect_as_alone(reversed, "in reverse");
}

TEST_P(Caching, RoutedResultsAreTheSameBitsHoweverTheyAreRun) {
  // In 16 bits, and quantised with windows and shared keys. The batch gives experts several runs.
  for (const char* name : {"tiny_qwen3_moe", "gguf/gemma4_q4_0.gguf"}) {
    const auto run = [&](EngineOptions options) {
      options.device = GetParam();
      options.reproducible = true;
      std::vector<Request> requests = mixed_requests(simulated() ? 9 : 40, simulated() ? 4 : 30);
      for (Request& request : requests)
        request.max_tokens = std::min(*request.max_tokens, simulated() ? 4 : 30);
      return Engine(test_data() / "parity" / name, options).generate(requests);
    };
    const std::vector<Result> alone = run({.max_batch = 1, .prefix_cache = false});
    for (const std::vector<Result>& results :
         {run({.kv_tokens = 4096}),
          run({.max_batch = 8, .kv_tokens = 96, .max_step_tokens = 23})}) {
      for (size_t index = 0; index < alone.size(); ++index) {
        SCOPED_TRACE(name);
        expect_same_bits(results[index], alone[index]);
      }
    }
  }
}

TEST_P(Caching, ReusesWholePagesOfEarlierPromptsAndOutputs) {
  Engine engine = open();
  std::vector<Token> prompt = Random(2).tokens(40, 256);
  const auto cached = [&](const Request& request) {
    return engine.generate(request).cached_tokens;
  };
  const Result first = engine.generate(from_ids(prompt, 10));
  EXPECT_EQ(first.cached_tokens, 0);
  EXPECT_EQ(cached(from_ids(prompt, 1)), 32);
  // The last token is always run, for its logits.
  EXPECT_EQ(cached(from_ids({prompt.begin(), prompt.begin() + 32}, 1)), 16);

  Request scored = from_ids(prompt, 1);
  scored.echo = true;
  EXPECT_EQ(cached(scored), 0);

  std::ranges::copy(first.choices[0].tokens, std::back_inserter(prompt));
  EXPECT_EQ(cached(from_ids(prompt, 1)), 48);
  prompt[20] ^= 1;
  EXPECT_EQ(cached(from_ids(prompt, 1)), 16);
  prompt[0] ^= 1;
  EXPECT_EQ(cached(from_ids(prompt, 1)), 0);
}

TEST_P(Caching, OnlyRequestsWithEqualSaltsSharePages) {
  Engine engine = open();
  Request request = greedy(std::string(40, 'a'), 2);
  for (const int expected : {0, 32}) {
    for (const std::string& salt : {std::string("ann"), std::string("ann\0", 4), std::string("bob"),
                                    std::string(1024, 's'), std::string()}) {
      request.cache_salt = salt;
      // Neither a second choice nor a beam may add pages to the prefix cache under another salt.
      request.n = salt == "ann" ? 2 : 1;
      request.num_beams = salt == "bob" ? 2 : 1;
      EXPECT_EQ(engine.generate(request).cached_tokens, expected) << salt;
    }
  }
}

TEST_P(Caching, CanBeSwitchedOff) {
  Engine engine = open({.prefix_cache = false});
  const Request request = greedy(std::string(40, 'a'), 1);
  engine.generate(request);
  EXPECT_EQ(engine.generate(request).cached_tokens, 0);
}

TEST_P(Caching, KeepsNothingOfARequestThatMetNan) {
  model.tensors["model.embed_tokens.weight"].values['!' * model.shape.hidden_size] = NAN;
  Engine engine = open();
  const std::string prefix(32, 'a');
  EXPECT_THAT([&] { engine.generate(greedy(prefix + "!", 2)); },
              fails_with(ErrorCode::numerical, "NaN"));
  EXPECT_EQ(engine.generate(greedy(prefix + "?", 2)).cached_tokens, 0);
}

TEST_P(Caching, ARequestThatBorrowedSpoiltPagesStillFinishes) {
  model.tensors["model.embed_tokens.weight"].values['!' * model.shape.hidden_size] = NAN;

  const std::string prefix(32, 'a');
  Engine engine = open({.max_batch = 2, .max_step_tokens = 64, .reproducible = true});
  Request healthy = greedy(prefix + "?", 5);
  healthy.logprobs = 0;
  const Result expected = open({.reproducible = true}).generate(healthy);

  // While the slots are taken, both queue up, so that they start in the same step.
  Request blocker = greedy("b", 500);
  blocker.n = 1000;
  blocker.sampling.logit_bias = {{'!', -INFINITY}};  // or it would meet the NaN too, and end
  Stream blocking = engine.submit(blocker);
  Stream spoiling = engine.submit(greedy(prefix + "!", 2));
  Stream borrowing = engine.submit(healthy);
  // Two steps may be in flight. The third was scheduled with both in the queue.
  const int64_t steps = engine.statistics().steps;
  while (engine.statistics().steps < steps + 3) std::this_thread::yield();
  blocking.cancel();
  EXPECT_THAT([&] { spoiling.result(); }, fails_with(ErrorCode::numerical, "NaN"));
  const Result result = borrowing.result();
  EXPECT_EQ(result.cached_tokens, 32);
  expect_same_bits(result, expected);
}

CRIA_ON_BOTH_DEVICES(Caching);

}  // namespace
}  // namespace cria::testing
