// The scheduler under random loads, on a stand-in device.

#include "engine/scheduler/scheduler.h"

#include <gmock/gmock.h>

#include <array>
#include <deque>
#include <future>
#include <optional>

#include "engine/decoding/beam_search.h"
#include "engine/decoding/lookup_drafter.h"
#include "engine/decoding/model_drafter.h"
#include "tests/engine/scheduler/hash_device.h"
#include "tests/support/random.h"
#include "tests/support/tiny_model.h"
#include "tokenizer/folder.h"

namespace cria::testing {
namespace {

using ::testing::ElementsAre;

/// Where a prompt parts from an earlier one. Random prompts hold only lower ids.
constexpr Token kRareToken = 201;

/// Runs the search with no scheduler, pages or device.
void expect_right_beams(const Job& job, const JobContext& context, const Result& result) {
  BeamSearch search(job, context);
  if (job.grammar) search.beams().front().constraint.emplace(job);
  const std::vector<Sampled> top(kMaxBeams * kMaxTopLogprobs);
  while (search.beam_count() > 0) {
    std::vector<BeamCandidate> candidates;
    for (int index = 0; const BeamSearch::Beam& beam : search.beams()) {
      std::vector<Token> tokens = job.prompt;
      tokens.resize(tokens.size() + search.length());
      search.read_tokens(beam, 0, std::span(tokens).last(search.length()));
      offer_candidates(tokens, index++, beam.sum, job.beams->candidates, candidates);
    }
    search.advance(candidates, top);
  }
  const std::vector<std::vector<Delta>> expected = search.choices();
  ASSERT_EQ(result.choices.size(), expected.size());
  for (size_t index = 0; index < expected.size(); ++index) {
    ASSERT_EQ(result.choices[index].tokens.size(), expected[index].size());
    ASSERT_EQ(result.choices[index].score, expected[index].back().score);
  }
}

void expect_right_result(Channel& channel, const JobContext& context, Token poison) {
  const Job& job = channel.job();
  const Result result = channel.outcome();
  const bool poisoned = std::ranges::count(job.prompt, poison) > 0;
  if (result.error) {
    ASSERT_TRUE(poisoned) << result.error->what();
    ASSERT_EQ(result.error->code(), ErrorCode::numerical);
    return;
  }
  if (poisoned) {
    ASSERT_TRUE(channel.abandoned() || job.max_tokens == 0);
  }
  if (job.beams && job.max_tokens > 0 && !channel.abandoned())
    expect_right_beams(job, context, result);
  for (int index = 0; !job.beams && index < job.choices; ++index) {
    const Choice& choice = result.choices[index];
    std::vector<Token> tokens = job.prompt;
    for (const Token token : choice.tokens) {
      ASSERT_NE(tokens.back(), TinyModel::kEos);
      ASSERT_EQ(token, next_token(tokens, index));
      tokens.push_back(token);
    }
    if (choice.finish_reason == FinishReason::cancelled) {
      ASSERT_TRUE(channel.abandoned());
    } else if (choice.finish_reason == FinishReason::stop) {
      ASSERT_EQ(tokens.back(), TinyModel::kEos);
    } else {
      ASSERT_EQ(std::ssize(choice.tokens), job.max_tokens);
    }
  }
  if (!job.echo || channel.abandoned()) return;
  ASSERT_EQ(result.prompt_logprobs.size(), job.prompt.size());
  for (size_t i = 1; i < job.prompt.size(); ++i) {
    ASSERT_EQ(result.prompt_logprobs[i], hash_of(std::span(job.prompt).first(i), job.prompt[i]));
  }
}

/// Half of them start as an earlier request's prompt and output did.
std::vector<Token> random_prompt(Random& random, int context,
                                 const std::vector<std::shared_ptr<Channel>>& earlier) {
  std::vector<Token> prompt = random.tokens(random.between(1, std::min(60, context)), 200);
  if (earlier.empty() || random.chance(0.5)) return prompt;
  std::vector<Token> known =
      earlier[random.between(0, static_cast<int>(earlier.size()) - 1)]->job().prompt;
  while (known.size() < prompt.size() && next_token(known, 0) != TinyModel::kEos) {
    known.push_back(next_token(known, 0));
  }
  std::copy_n(known.begin(), std::min(known.size(), prompt.size()), prompt.begin());
  if (random.chance(0.3))
    prompt[random.between(0, static_cast<int>(prompt.size()) - 1)] = kRareToken;
  return prompt;
}

std::unique_ptr<Speculation> random_speculation(Random& random, const Capacity& capacity) {
  if (random.chance(0.4)) return nullptr;
  Capacity own = capacity;
  own.pages = random.between(1, 12);
  own.context = random.between(1, own.pages * kPageTokens);
  return std::make_unique<Speculation>(
      random.chance(0.3) ? make_lookup_drafter(capacity.sequences)
                         : make_model_drafter(std::make_unique<HashDevice>(own, /*errs=*/true), 300,
                                              0.1, /*prefix_cache=*/true),
      random.chance(0.5) ? 0 : random.between(1, kMaxDraftTokens), BackendInfo{.token_cost = 0.02});
}

Request random_request(Random& random, std::vector<Token> prompt, int max_batch) {
  Request request{.prompt = std::move(prompt),
                  .max_tokens = random.chance(0.1) ? 0 : random.between(1, 60),
                  .n = random.chance(0.4) ? random.between(2, 4) : 1,
                  .echo = random.chance(0.4)};
  if (max_batch > 1 && random.chance(0.2)) {
    request.num_beams = random.between(2, max_batch);
    request.n = std::min(request.n, request.num_beams);
    // It then runs until the cache is full.
    if (request.max_tokens > 1) request.max_tokens.reset();
  }
  return request;
}

/// A step that preempts admits nobody: the first in line may still have a token in flight.
bool schedule_and_check_preemption(Scheduler& scheduler, Batch& batch) {
  Statistics before;
  Statistics after;
  scheduler.report(before);
  const bool runs = scheduler.schedule(batch);
  scheduler.report(after);
  if (const int64_t preempted = after.preemptions - before.preemptions; preempted > 0) {
    EXPECT_EQ(after.running_sequences, before.running_sequences - preempted);
  }
  return runs;
}

/// Stands in for the thread that compiles grammars: they become ready in order, when told to.
class LateGrammars {
 public:
  explicit LateGrammars(grammar::Compiler& compiler) : compiler_(compiler) {}

  void start(Job& job) {
    job.matcher =
        pending_.emplace_back(job.grammar, std::promise<grammar::Matcher>()).second.get_future();
  }

  /// False if none was pending.
  bool finish_one() {
    if (pending_.empty()) return false;
    pending_.front().second.set_value(compiler_.compile(*pending_.front().first));
    pending_.pop_front();
    return true;
  }

 private:
  grammar::Compiler& compiler_;
  std::deque<std::pair<std::shared_ptr<const grammar::Grammar>, std::promise<grammar::Matcher>>>
      pending_;
};

struct EndCounter final : ChannelListener {
  void on_cancel() override {}
  void on_end() override { ++ended; }

  size_t ended = 0;
};

/// With `faulty`, the device has `Faults` and some requests wait for a grammar.
Statistics run_random_load(uint32_t seed, const tokenizer::Tokenizer& tokenizer, bool faulty,
                           grammar::Compiler& compiler) {
  Random random(seed);
  Capacity capacity{.sequences = random.between(1, 6), .pages = random.between(1, 10)};
  capacity.step_tokens = capacity.sequences + random.between(0, 40);
  capacity.logit_rows = random.between(capacity.sequences, capacity.step_tokens);
  capacity.context = capacity.pages * kPageTokens;
  capacity.spare_pages = random.between(0, capacity.pages);
  const GenerationConfig generation{.eos_tokens = {TinyModel::kEos}};
  const JobContext context{tokenizer, generation,         300,           capacity.context,
                           nullptr,   capacity.sequences, capacity.pages};
  const bool prefix_cache = random.chance(0.8);
  Scheduler scheduler(capacity, context, prefix_cache, random_speculation(random, capacity));
  HashDevice device(capacity);
  const Faults faults =
      faulty ? Faults{random.chance(0.5) ? kWrongGuess : kRareToken, random.chance(0.5)} : Faults{};
  device.set_faults(faults);
  LateGrammars grammars(compiler);
  const auto counter = std::make_shared<EndCounter>();
  std::vector<std::shared_ptr<Channel>> channels;

  Batch batches[2];
  std::optional<StepResult> unread;
  constexpr size_t kRequests = 12;
  for (int turn = 0; counter->ended < kRequests; ++turn) {
    if (channels.size() < kRequests && random.chance(0.3)) {
      Request request = random_request(random, random_prompt(random, capacity.context, channels),
                                       capacity.sequences);
      if (faulty && random.chance(0.1)) request.regex = "[a-z]*";
      Job job = make_job(request, context);
      if (job.grammar) grammars.start(job);
      scheduler.add(channels.emplace_back(std::make_shared<Channel>(std::move(job), counter)));
    }
    if (faulty && random.chance(0.2)) grammars.finish_one();
    if (!channels.empty() && random.chance(0.02)) {
      channels[random.between(0, static_cast<int>(channels.size()) - 1)]->cancel();
      scheduler.drop_abandoned();
    }

    Batch& batch = batches[turn % 2];
    std::optional<StepResult> result;
    if (schedule_and_check_preemption(scheduler, batch)) result = device.run(batch.step);
    // The engine would go to sleep here.
    if (!result && !unread && counter->ended < channels.size() && !grammars.finish_one()) {
      ADD_FAILURE() << "requests are waiting and nothing runs";
      return {};
    }
    if (unread) scheduler.update(batches[1 - turn % 2], *unread);
    if (batch.step.mask_count > 0) scheduler.write_masks(batch);
    unread = result;
    if (unread && (!batch.step.overlaps || random.chance(0.2))) {
      scheduler.update(batch, *std::exchange(unread, std::nullopt));
    }
  }
  EXPECT_EQ(counter->ended, kRequests);
  Statistics statistics;
  scheduler.report(statistics);
  EXPECT_EQ(statistics.kv_tokens_in_use, 0);
  while (grammars.finish_one()) {
  }
  for (const std::shared_ptr<Channel>& channel : channels) {
    expect_right_result(*channel, context, faults.poison);
  }
  return statistics;
}

TEST(Scheduler, EveryRequestEndsOnceWithTheRightTokensAndNoPageLeaks) {
  TinyModel model;
  const auto tokenizer = read_text_model(model.save()).tokenizer;
  grammar::Compiler compiler(*tokenizer, 300);
  int64_t preemptions = 0;
  int64_t cached_tokens = 0;
  int64_t accepted = 0;
  int64_t drafted = 0;
  for (uint32_t seed = 0; seed < 3000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Statistics statistics = run_random_load(seed, *tokenizer, /*faulty=*/false, compiler);
    preemptions += statistics.preemptions;
    cached_tokens += statistics.cached_tokens;
    accepted += statistics.accepted_tokens;
    drafted += statistics.drafted_tokens;
  }
  EXPECT_GT(preemptions, 1000);
  EXPECT_GT(cached_tokens, 10'000);
  // A draft model whose cache went wrong would guess one token in 26.
  EXPECT_GT(accepted, std::max<int64_t>(10'000, drafted / 3));
  EXPECT_LT(accepted, drafted);
}

TEST(Scheduler, NanFailsOnlyTheRequestsWhoseOwnPromptsCauseIt) {
  TinyModel model;
  const auto tokenizer = read_text_model(model.save()).tokenizer;
  grammar::Compiler compiler(*tokenizer, 300);
  for (uint32_t seed = 0; seed < 1000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    run_random_load(seed, *tokenizer, /*faulty=*/true, compiler);
  }
}

/// Plans steps for requests that all arrive before the first.
class Planning : public ::testing::Test {
 protected:
  void add(int prompt_tokens, Request request) {
    request.prompt = random_.tokens(prompt_tokens, 200);
    request.ignore_eos = true;
    scheduler_->add(std::make_shared<Channel>(make_job(request, context_)));
  }

  /// The number of tokens of each sequence in the next step.
  std::vector<int> step() {
    Batch batch;
    std::vector<int> counts;
    if (!scheduler_->schedule(batch)) return counts;
    for (const SequenceSpan& sequence : batch.step.sequences)
      counts.push_back(sequence.token_count);
    Statistics statistics;
    scheduler_->report(statistics);
    pages_in_step_ = statistics.kv_tokens_in_use / kPageTokens;
    scheduler_->update(batch, device_.run(batch.step));
    return counts;
  }

  [[nodiscard]] int64_t pages_in_last_step() const { return pages_in_step_; }

  void switch_prefix_cache_off() { scheduler_.emplace(capacity_, context_, false); }

 private:
  int64_t pages_in_step_ = 0;
  Random random_{1};
  TinyModel model_;
  std::shared_ptr<const tokenizer::Tokenizer> tokenizer_ = read_text_model(model_.save()).tokenizer;
  GenerationConfig generation_;
  JobContext context_{*tokenizer_, generation_, 300, 512, nullptr, 4, 64};
  Capacity capacity_{
      .sequences = 4, .step_tokens = 100, .logit_rows = 4, .pages = 64, .context = 512};
  std::optional<Scheduler> scheduler_{std::in_place, capacity_, context_, /*prefix_cache=*/true};
  HashDevice device_{capacity_};
};

TEST_F(Planning, ALongPromptIsChunkedBetweenOtherStreamsTokens) {
  add(5, {.max_tokens = 9});
  add(250, {.max_tokens = 9});
  add(5, {.max_tokens = 9});
  EXPECT_THAT(step(), ElementsAre(5, 95));
  EXPECT_THAT(step(), ElementsAre(1, 99));
  EXPECT_THAT(step(), ElementsAre(1, 56, 5));
  EXPECT_THAT(step(), ElementsAre(1, 1, 1));
}

TEST_F(Planning, ChoicesShareThePromptAndHoldNobodyUp) {
  add(50, {.max_tokens = 1, .n = 6});
  add(7, {.max_tokens = 1});
  // Three pages are shared, even when the choice that computed them has ended.
  EXPECT_THAT(step(), ElementsAre(50, 2, 2, 2));
  EXPECT_THAT(step(), ElementsAre(2, 2, 7));
}

TEST_F(Planning, ChoicesShareThePromptWithoutThePrefixCache) {
  switch_prefix_cache_off();
  add(50, {.max_tokens = 5, .n = 3});
  EXPECT_THAT(step(), ElementsAre(50, 2, 2));
}

TEST_F(Planning, ALateChoiceForksARunningOne) {
  for (int i = 0; i < 3; ++i) add(1, {.max_tokens = 1});
  add(30, {.max_tokens = 5, .n = 2});
  EXPECT_THAT(step(), ElementsAre(1, 1, 1, 30));
  EXPECT_THAT(step(), ElementsAre(1, 1));
}

TEST_F(Planning, BeamsRunThePromptOnceAndThenInStep) {
  add(120, {.max_tokens = 3, .num_beams = 3});
  add(5, {.max_tokens = 9, .n = 2});
  EXPECT_THAT(step(), ElementsAre(100));
  EXPECT_THAT(step(), ElementsAre(20, 5));
  EXPECT_THAT(step(), ElementsAre(1, 1, 1, 1));
  // Seven of the search's pages are shared.
  EXPECT_EQ(pages_in_last_step(), 7 + 3 + 1);
}

TEST(ModelDrafter, ReusesPagesOnlyUnderTheSameSalt) {
  Capacity capacity{.sequences = 1, .step_tokens = 20, .logit_rows = 1, .pages = 16, .context = 64};
  capacity.spare_pages = capacity.pages;
  const auto drafter = make_model_drafter(std::make_unique<HashDevice>(capacity), 300, 0.1,
                                          /*prefix_cache=*/true);
  // It takes in 20 tokens a step, and has no draft until it has caught up.
  const auto steps_to_a_draft = [&](const std::string& salt) {
    const Job job{.prompt = std::vector<Token>(50, 'a'),
                  .max_tokens = 4,
                  .row = {.mode = SampleMode::greedy},
                  .cache_salt = CacheSalt(salt)};
    std::vector<Token> draft;
    int steps = 0;
    for (; draft.empty() && steps < 9; ++steps) {
      drafter->propose(std::array{DraftRequest{.job = &job, .length = 1, .draft = &draft}});
    }
    drafter->forget(0);
    return steps;
  };
  EXPECT_EQ(steps_to_a_draft("ann"), 3);
  EXPECT_EQ(steps_to_a_draft("bob"), 3);
  EXPECT_EQ(steps_to_a_draft("ann"), 1);
}

TEST(PagePool, EvictsTheLeastRecentlyUsedAndTouchesFewPages) {
  PagePool pool(100, /*spare_pages=*/2);
  const auto key = [](int token) { return PageKey{.tokens = {token}}; };
  const auto compute = [&](int token) {
    const int32_t page = pool.take();
    pool.add_to_prefix_cache(page, key(token));
    pool.release(page);
    return page;
  };
  for (const int token : {1, 2, 3}) compute(token);
  const int32_t first = pool.find(key(1));
  const int32_t second = pool.find(key(2));
  pool.share(first);
  pool.release(first);
  EXPECT_EQ(compute(4), second);
  EXPECT_EQ(pool.find(key(2)), PagePool::kNone);
  EXPECT_EQ(pool.find(key(1)), first);
  EXPECT_EQ(pool.free_pages(), 100);
}

}  // namespace
}  // namespace cria::testing
