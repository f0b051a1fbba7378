// No request, and no sum of requests, takes the engine's memory or time from the others.

#include <fmt/format.h>
#include <malloc.h>

#include <numeric>
#include <semaphore>

#include "engine/runtime/grammar_queue.h"
#include "engine/runtime/request_queue.h"
#include "tests/engine/engine_test.h"
#include "tests/engine/grammar/vocabulary.h"
#include "tests/support/sanitized.h"

namespace cria::testing {
namespace {

/// 0 under a sanitizer, which has an allocator of its own.
size_t allocated_bytes() {
  const struct mallinfo2 info = mallinfo2();
  return info.uordblks + info.hblkhd;
}

class Sums : public ::testing::Test {
 protected:
  /// How much the heap grows while these wait behind a request that fills the batch.
  size_t bytes_to_queue(const std::vector<Request>& requests) {
    Engine engine(model.save(), {.device = "cpu", .max_batch = 1, .threads = 1});
    engine.generate({.prompt = "Hi", .max_tokens = 1, .regex = "a"});
    Request filling = greedy("Hi", 200);
    filling.n = 1024;
    Stream running = engine.submit(filling);
    const size_t before = allocated_bytes();
    std::vector<Stream> streams;
    streams.reserve(requests.size());
    for (const Request& request : requests) streams.push_back(engine.submit(request));
    // Two steps later the scheduler has them all.
    while (running.wait_for({})) running.next();
    for (int step = 0; step < 3; ++step) running.next();
    const size_t after = allocated_bytes();
    EXPECT_GE(engine.statistics().waiting_sequences, requests.size() * requests[0].n);
    return std::max(after, before) - before;
  }

  TinyModel model;
};

TEST_F(Sums, RequestsWithTheSameSchemaShareIt) {
  std::string words = "\"end\"";
  for (uint32_t i = 0; i < 1000; ++i) words += fmt::format(",\"{:08x}\"", i * 2654435761U);
  const Request request{.prompt = "Hi", .json_schema = fmt::format(R"({{"enum": [{}]}})", words)};
  EXPECT_LT(bytes_to_queue(std::vector(1500, request)), size_t{20} << 20);
}

TEST_F(Sums, ChoicesAreMadeWhenTheyStart) {
  const Request request{.prompt = "Hi", .n = 1024, .json_schema = "true"};
  EXPECT_LT(bytes_to_queue(std::vector(30, request)), size_t{10} << 20);
}

TEST_F(Sums, AnAmbiguousGrammarFallsBehindAndHoldsNobodyUp) {
  Engine engine(model.save(), {.device = "cpu", .threads = 1, .reproducible = true});
  const Request plain = nucleus("Hello", 200, 1);
  const Result alone = engine.generate(plain);
  Request ambiguous = nucleus("Hi", 200, 1);
  ambiguous.n = 32;
  ambiguous.grammar = "root ::= s\ns ::= [a-z ] s? s?";
  Stream slow = engine.submit(ambiguous);
  slow.next();
  expect_same_bits(engine.generate(plain), alone);
  // In step with the other, it would have ended first.
  EXPECT_EQ(engine.status().unfinished_requests, 1);
}

TEST_F(Sums, AStopStringDoesNotHaveTheWholeOutputMatchedAgain) {
  if (kSanitized) GTEST_SKIP() << "it is about time alone";
  model.save();
  model.patch("config.json", R"({"max_position_embeddings": 512})");
  Engine engine(model.folder.path(), {.device = "cpu", .threads = 1});
  // Every token keeps within its time, but all of them together would not.
  Request request{.prompt = "Hi", .max_tokens = 400, .min_tokens = 350, .stop = {"a"}};
  request.grammar = "root ::= s\ns ::= \"a\" s? s?";
  request.sampling.logit_bias = {{'a', 100}};
  const Choice choice = engine.generate(request).choices[0];
  EXPECT_EQ(choice.finish_reason, FinishReason::stop);
  EXPECT_EQ(choice.text, std::string(350, 'a'));
}

TEST_F(Sums, AValueThatIsSlowToCheckIsCheckedAllTheSame) {
  Engine engine(model.save(), {.device = "cpu", .threads = 1});
  // Masks do not enforce `uniqueItems`.
  std::string parts = R"({"uniqueItems": true})";
  for (int i = 0; i < 9000; ++i) parts.insert(0, R"({"minItems": 1},)");
  for (const auto& [second, reason] :
       {std::pair{2, FinishReason::stop}, {1, FinishReason::invalid}}) {
    const std::string schema = fmt::format(
        R"({{"type": "array", "minItems": 2, "maxItems": 2, "allOf": [{}],
            "prefixItems": [{{"const": 1}}, {{"type": "integer", "minimum": {}, "maximum": {}}}]}})",
        parts, second, second);
    const auto parsed = grammar::parse(grammar::Syntax::json_schema, schema);
    ASSERT_FALSE(grammar::try_schema(*parsed, fmt::format("[1,{}]", second), grammar::Effort::small)
                     .has_value());
    Request request{.prompt = "Hi", .json_schema = schema};
    request.sampling.logit_bias = {{',', 100}, {']', 100}};
    EXPECT_EQ(engine.generate(request).choices[0].finish_reason, reason);
  }
}

TEST(History, ComparesOnlyTheNgramsThatWillBeBanned) {
  // Runs of zeros that each fall one short of the n-gram, then one that is long.
  constexpr int kSize = 1024;
  std::vector<int32_t> tokens(64 * kSize);
  for (int at = kSize - 2; at < 32 * kSize; at += kSize - 1) tokens[at] = 1;
  std::vector<int32_t> pages(tokens.size() / kPageTokens);
  std::iota(pages.begin(), pages.end(), 0);
  std::vector<int> compared;
  std::vector<int> banned;
  const auto is_open = [&](int token) {
    if (std::ranges::count(banned, token) > 0) return false;
    compared.push_back(token);
    return true;
  };
  const History history{tokens.data(), pages.data(), static_cast<int>(tokens.size())};
  history.ban_repeats(kSize, 0, history.length, is_open,
                      [&](int token) { banned.push_back(token); });
  EXPECT_THAT(banned, ::testing::ElementsAre(0));
  EXPECT_EQ(compared, banned);
}

TEST(RequestQueue, IsFullOnceItsRequestsHoldTooManyBytes) {
  const auto queue = std::make_shared<RequestQueue>(100, /*max_bytes=*/1'000'000);
  const auto push = [&](size_t tokens) {
    return queue->push({.prompt = std::vector<Token>(tokens)}, RequestQueue::WhenFull::refuse);
  };
  push(300'000)->end_choices(0, FinishReason::length);  // alone, any size is taken
  const std::shared_ptr<Channel> first = push(100'000);
  push(100'000);
  EXPECT_THAT([&] { push(100'000); }, fails_with(ErrorCode::queue_full, "2 requests"));
  first->end_choices(0, FinishReason::length);
  EXPECT_NO_THROW(push(100'000));
  queue->fail({ErrorCode::cancelled, "the queue and its channels hold each other until then"});
}

TEST(Channel, AResultThatOutgrowsItsLimitFailsWhateverFillsIt) {
  const auto count_until_it_fails = [](Job job, const std::function<void(Channel&)>& fill) {
    Channel channel(std::move(job), nullptr, /*max_bytes=*/size_t{1} << 20);
    int count = 0;
    for (; !channel.abandoned() && count < 1'000'000; ++count) fill(channel);
    EXPECT_THAT(channel.outcome().error.value().what(), ::testing::HasSubstr("larger than 1 MiB"));
    return count;
  };
  const std::vector<Sampled> top(20);
  const Job with_alternatives{.row = {.logprobs = 20}};
  EXPECT_LT(
      count_until_it_fails({}, [](Channel& to) { to.push({.text = std::string(1024, 'a')}); }),
      1024);
  EXPECT_LT(count_until_it_fails({}, [](Channel& to) { to.push({.tokens = {1}}); }), 1 << 18);
  EXPECT_LT(
      count_until_it_fails(with_alternatives, [&](Channel& to) { to.add_prompt_logprob(0, top); }),
      6600);
}

/// A `GrammarQueue` in front of a scheduler that never runs.
class Compiling : public ::testing::Test {
 protected:
  static constexpr int kTokens = kSanitized ? 10'000 : 50'000;
  /// Tens of times what a quick grammar takes, and less than any of the slow ones.
  static constexpr std::chrono::milliseconds kSlowAfter{kSanitized ? 300 : 30};

  static grammar::Vocabulary large_vocabulary() {
    constexpr std::string_view kLetters = "aeinorstl ";
    grammar::Vocabulary vocabulary;
    for (int number = 100'000; number < 100'000 + kTokens; ++number) {
      std::string token;
      for (const char digit : std::to_string(number).substr(1)) token += kLetters[digit - '0'];
      vocabulary.add(token);
    }
    return vocabulary;
  }

  std::shared_ptr<Channel> add(const std::string& regex) {
    auto channel =
        std::make_shared<Channel>(Job{.prompt = {1},
                                      .max_tokens = 1,
                                      .grammar = store.check({"", grammar::Syntax::regex, regex})});
    queue.add(channel);
    queue.advance();
    return channel;
  }

  void advance_until_waiting(int64_t sequences) {
    for (queue.advance(); queue.waiting_sequences() > sequences; queue.advance()) news.acquire();
  }

  [[nodiscard]] int64_t scheduled() const {
    Statistics statistics;
    scheduler.report(statistics);
    return statistics.waiting_sequences;
  }

  /// Compiling it runs into a limit, after many seconds.
  static std::string slow_regex(int number) {
    return fmt::format("[aeinorstl ]{{0,{}}}[ae]", 20'000 + number);
  }

  std::counting_semaphore<> news{0};
  grammar::Vocabulary vocabulary = large_vocabulary();
  grammar::Store store{vocabulary, vocabulary.size(), {}};
  GenerationConfig generation;
  Scheduler scheduler{
      {vocabulary, generation, vocabulary.size(), 0, nullptr, {.sequences = 1, .pages = 1}}};
  GrammarQueue queue{store, scheduler, [this] { news.release(); }, kSlowAfter};
};

TEST_F(Compiling, SlowGrammarsHoldUpNoQuickOne) {
  const std::array slow{add(slow_regex(0)), add(slow_regex(0)), add(slow_regex(1))};
  add("a");
  add("b");
  advance_until_waiting(3);
  EXPECT_EQ(scheduled(), 2);
  for (const std::shared_ptr<Channel>& channel : slow) EXPECT_FALSE(channel->wait_for({}));
}

TEST_F(Compiling, ASlowGrammarIsServedInTheEnd) {
  const std::shared_ptr<Channel> slow = add("[aeinorstl ]{0,20}[ae]");
  advance_until_waiting(0);
  EXPECT_EQ(scheduled(), 1);
  EXPECT_FALSE(slow->abandoned());
}

TEST_F(Compiling, StopsOnceNobodyWaitsForIt) {
  const std::array slow{add(slow_regex(0)), add(slow_regex(1)), add(slow_regex(1)),
                        add(slow_regex(2))};
  add("a");
  for (const int index : {0, 1, 3}) slow[index]->cancel();
  queue.drop_abandoned();
  for (const int index : {0, 1, 3}) EXPECT_TRUE(slow[index]->wait_for({}));
  advance_until_waiting(1);
  EXPECT_EQ(scheduled(), 1);
  EXPECT_FALSE(slow[2]->wait_for({}));
  EXPECT_NO_THROW(store.check(*slow[0]->job().grammar)) << "it ran on until it was refused";
}

}  // namespace
}  // namespace cria::testing
