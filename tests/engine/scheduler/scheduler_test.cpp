// The scheduler under random loads, on a stand-in device.

#include "engine/scheduler/scheduler.h"

#include <gmock/gmock.h>
#include <pthread.h>

#include <optional>
#include <semaphore>

#include "engine/decoding/beam_search.h"
#include "engine/decoding/lookup_drafter.h"
#include "engine/decoding/model_drafter.h"
#include "tests/engine/scheduler/hash_device.h"
#include "tests/support/random.h"
#include "tests/support/sanitized.h"
#include "tests/support/tiny_model.h"
#include "tokenizer/folder.h"

namespace {
thread_local bool is_out_of_threads = false;
}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the linker's names
extern "C" decltype(pthread_create) __real_pthread_create;
extern "C" [[gnu::visibility("default")]] int __wrap_pthread_create(
    pthread_t* id, const pthread_attr_t* attributes, void* (*run)(void*), void* argument) {
  return is_out_of_threads ? EAGAIN : __real_pthread_create(id, attributes, run, argument);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace cria::testing {
namespace {

/// Where a prompt parts from an earlier one. Random prompts hold only lower ids.
constexpr Token kRareToken = 201;

/// It takes every output of the stand-in device, and also a digit at every second place.
constexpr const char* kAlternating = "([a-z][a-z0-9])*[a-z]?";

grammar::CompiledPtr compiled_for(const Job& job, const JobContext& context) {
  return job.grammar ? context.grammars->compile(job.grammar) : nullptr;
}

/// Runs the search with no scheduler, pages or device.
void expect_right_beams(const Job& job, const JobContext& context, const Result& result) {
  const grammar::CompiledPtr compiled = compiled_for(job, context);
  BeamSearch search(job, context, compiled.get());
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

void expect_right_scores(const Channel& channel, int index, const Choice& choice) {
  if (choice.finish_reason == FinishReason::cancelled && channel.abandoned()) return;
  std::vector<Token> tokens = channel.job().prompt;
  std::vector<float> expected;
  for (const Token token : channel.job().continuations[index]) {
    expected.push_back(static_cast<float>(hash_of(tokens, token)));
    tokens.push_back(token);
  }
  ASSERT_EQ(choice.logprobs, expected);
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
    if (!job.continuations.empty()) {
      expect_right_scores(channel, index, choice);
      continue;
    }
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
  std::vector<Token> prompt =
      random.tokens(random.between(1, std::min(context > 160 ? 150 : 60, context)), 200);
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

/// Up to three more groups, some with windows, in a pool that is often too small to keep
/// everything.
void add_random_groups(Random& random, Capacity& capacity) {
  capacity.windows = {0};
  for (int count = random.between(1, 3); count > 0; --count) {
    capacity.windows.push_back(random.chance(0.2) ? 0 : random.between(1, 40));
  }
  capacity.pages = capacity.groups() + random.between(0, 30);
  capacity.context = capacity.longest_run(capacity.pages) * kPageTokens;
}

std::unique_ptr<Speculation> random_speculation(Random& random, const Capacity& capacity) {
  if (random.chance(0.4)) return nullptr;
  Capacity own = capacity;
  own.pages = random.between(1, 12);
  own.windows = {0};
  if (capacity.groups() > 1) add_random_groups(random, own);
  own.context = random.between(1, own.longest_run(own.pages) * kPageTokens);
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

/// A step that preempts admits nobody of the same priority: the first in line may still have a
/// token in flight.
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

/// Returns how many rows have been taken back.
int write_and_check_masks(Scheduler& scheduler, Batch& batch) {
  int taken_back = 0;
  for (const Batch::Owner& owner : batch.owners) taken_back += owner.end_row;
  scheduler.write_masks(batch);
  for (const Batch::Owner& owner : batch.owners) {
    taken_back -= owner.end_row;
    const auto rows =
        std::span(batch.step.rows).subspan(owner.first_row, owner.end_row - owner.first_row);
    for (const SampleRow& row : rows) {
      if (row.mask == kNone || !owner.still_counts()) continue;
      const auto allows = [&](char token) {
        return (batch.step.masks[row.mask * mask_words(300) + token / 32] >> token % 32 & 1) == 1;
      };
      // Only the masks after a guess may be empty.
      if (!allows('a') && row.mask > owner.first_mask && row.mode != SampleMode::beam) continue;
      EXPECT_TRUE(allows('a'));
      EXPECT_EQ(allows('7'), (row.length - row.prompt_length) % 2 == 1);
    }
  }
  return taken_back;
}

struct EndCounter final : ChannelListener {
  void on_cancel() override {}
  void on_end(const Job&) override { ++ended; }

  size_t ended = 0;
};

struct LoadReport : Statistics {
  int rows_taken_back = 0;
};

/// With `faulty`, the device has `Faults`, and some requests have a grammar that may be too slow.
LoadReport run_random_load(uint32_t seed, const tokenizer::Tokenizer& tokenizer, bool faulty,
                           grammar::Store& grammars, bool has_groups = false) {
  Random random(seed);
  Capacity capacity{.sequences = random.between(1, 6), .pages = random.between(1, 10)};
  capacity.step_tokens = capacity.sequences + random.between(0, 40);
  capacity.logit_rows = random.between(capacity.sequences, capacity.step_tokens);
  capacity.context = capacity.pages * kPageTokens;
  if (has_groups) add_random_groups(random, capacity);
  capacity.spare_pages = random.between(0, capacity.pages);
  const GenerationConfig generation{.eos_tokens = {TinyModel::kEos}};
  JobContext context{tokenizer, generation, 300, capacity.context, nullptr, capacity, &grammars};
  context.has_prefix_cache = random.chance(0.8);
  std::counting_semaphore<> masks_written(0);
  const std::chrono::microseconds times[] = {
      {}, std::chrono::microseconds(20), std::chrono::hours(1)};
  const MaskWriter::Settings masks{.on_written = [&] { masks_written.release(); },
                                   .step_time = times[random.between(0, 2)],
                                   .sequence_time = {},
                                   .slow_time = times[random.between(0, 2)]};
  Scheduler scheduler(context, random_speculation(random, capacity), masks);
  HashDevice device(capacity);
  const Faults faults =
      faulty ? Faults{random.chance(0.5) ? kWrongGuess : kRareToken, random.chance(0.5)} : Faults{};
  device.set_faults(faults);
  LoadReport report;
  const auto counter = std::make_shared<EndCounter>();
  std::vector<std::shared_ptr<Channel>> channels;

  Batch batches[2];
  std::optional<StepResult> unread;
  constexpr size_t kRequests = 12;
  const bool has_priorities = seed % 2 == 1;
  for (int turn = 0; counter->ended < kRequests; ++turn) {
    if (channels.size() < kRequests && random.chance(0.3)) {
      Request request = random_request(random, random_prompt(random, capacity.context, channels),
                                       capacity.sequences);
      if (faulty && random.chance(0.3)) request.regex = kAlternating;
      const int room = capacity.context - static_cast<int>(std::get<1>(request.prompt).size());
      if (room > 0 && random.chance(0.15)) {
        request = {.prompt = request.prompt, .echo = request.echo};
        for (int count = random.between(1, 8); count > 0; --count) {
          request.continuations.emplace_back(
              std::vector<Token>(random.between(1, std::min(room, 20)), 'a' + count));
        }
      }
      if (has_priorities) request.priority = random.between(-2, 2);
      channels.push_back(std::make_shared<Channel>(make_job(request, context), counter));
      scheduler.add(channels.back(), compiled_for(channels.back()->job(), context));
    }
    if (!channels.empty() && random.chance(0.02)) {
      channels[random.between(0, static_cast<int>(channels.size()) - 1)]->cancel();
      scheduler.drop_abandoned();
    }

    Batch& batch = batches[turn % 2];
    std::optional<StepResult> result;
    if (has_priorities ? scheduler.schedule(batch)
                       : schedule_and_check_preemption(scheduler, batch))
      result = device.run(batch.step);
    // The engine would go to sleep here.
    if (!result && !unread && counter->ended < channels.size() &&
        !masks_written.try_acquire_for(std::chrono::minutes(2))) {
      ADD_FAILURE() << "requests are waiting and nothing runs";
      return {};
    }
    if (unread) scheduler.update(batches[1 - turn % 2], *unread);
    if (batch.step.mask_count > 0)
      report.rows_taken_back += write_and_check_masks(scheduler, batch);
    unread = result;
    if (unread && (!batch.step.overlaps || random.chance(0.2))) {
      scheduler.update(batch, *std::exchange(unread, std::nullopt));
    }
  }
  EXPECT_EQ(counter->ended, kRequests);
  EXPECT_FALSE(scheduler.schedule(batches[0]));
  scheduler.report(report);
  EXPECT_EQ(report.kv_tokens_in_use, 0);
  EXPECT_EQ(report.waiting_sequences, 0);
  for (const std::shared_ptr<Channel>& channel : channels) {
    expect_right_result(*channel, context, faults.poison);
  }
  return report;
}

TEST(Scheduler, EveryRequestEndsOnceWithTheRightTokensAndNoPageLeaks) {
  TinyModel model;
  const auto tokenizer = read_text_model(model.save()).tokenizer;
  grammar::Store grammars(*tokenizer, 300, {});
  int64_t preemptions = 0;
  int64_t cached_tokens = 0;
  int64_t accepted = 0;
  int64_t drafted = 0;
  for (uint32_t seed = 0; seed < 3000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const LoadReport statistics = run_random_load(seed, *tokenizer, /*faulty=*/false, grammars);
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

TEST(Scheduler, WithMixedCacheGroupsEveryWindowHasItsPagesAndNoPageLeaks) {
  TinyModel model;
  const auto tokenizer = read_text_model(model.save()).tokenizer;
  grammar::Store grammars(*tokenizer, 300, {});
  Statistics totals;
  constexpr int kLoads = kSanitized ? 100 : 600;
  for (uint32_t seed = 0; seed < kLoads && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const LoadReport load =
        run_random_load(seed, *tokenizer, /*faulty=*/seed % 3 == 0, grammars, /*has_groups=*/true);
    totals.preemptions += load.preemptions;
    totals.cached_tokens += load.cached_tokens;
    totals.accepted_tokens += load.accepted_tokens;
  }
  EXPECT_GT(totals.preemptions, kLoads / 3);
  EXPECT_GT(totals.cached_tokens, 3 * kLoads);
  EXPECT_GT(totals.accepted_tokens, 3 * kLoads);
}

TEST(Scheduler, NanFailsOnlyTheRequestsThatCauseItAndSlowMasksChangeNoToken) {
  TinyModel model;
  const auto tokenizer = read_text_model(model.save()).tokenizer;
  grammar::Store grammars(*tokenizer, 300, {});
  int rows_taken_back = 0;
  constexpr int kLoads = kSanitized ? 200 : 1000;
  for (uint32_t seed = 0; seed < kLoads && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    rows_taken_back += run_random_load(seed, *tokenizer, /*faulty=*/true, grammars).rows_taken_back;
  }
  EXPECT_GT(rows_taken_back, kLoads);
}

TEST(Scheduler, WithNoThreadForItsSlowMasksOnlyThatRequestFails) {
  TinyModel model;
  const auto tokenizer = read_text_model(model.save()).tokenizer;
  grammar::Store grammars(*tokenizer, 300, {});
  Capacity capacity{.sequences = 2, .pages = 4};
  capacity.step_tokens = capacity.logit_rows = capacity.context = 32;
  const GenerationConfig generation{.eos_tokens = {TinyModel::kEos}};
  const JobContext context{*tokenizer, generation, 300, 32, nullptr, capacity, &grammars};
  Scheduler scheduler(context, nullptr, {.step_time = {}, .sequence_time = {}});
  const auto add = [&](const Request& request) {
    auto channel = std::make_shared<Channel>(make_job(request, context));
    scheduler.add(channel, compiled_for(channel->job(), context));
    return channel;
  };
  const auto slow = add({.prompt = "a", .max_tokens = 5, .regex = kAlternating});
  const auto plain = add({.prompt = "b", .max_tokens = 5, .ignore_eos = true});

  HashDevice device(capacity);
  const auto run = [&] {
    for (Batch batch; scheduler.schedule(batch);) {
      const StepResult result = device.run(batch.step);
      scheduler.write_masks(batch);
      scheduler.update(batch, result);
    }
  };
  is_out_of_threads = true;
  EXPECT_NO_THROW(run());
  is_out_of_threads = false;
  ASSERT_TRUE(slow->abandoned());
  EXPECT_THAT(slow->outcome().error.value().what(), ::testing::HasSubstr("cannot start a thread"));
  EXPECT_EQ(plain->outcome().choices[0].tokens.size(), 5);
}

}  // namespace
}  // namespace cria::testing
