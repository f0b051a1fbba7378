// Which tokens the scheduler puts in each step, on a stand-in device.

#include <gmock/gmock.h>

#include <optional>

#include "engine/scheduler/scheduler.h"
#include "tests/engine/scheduler/hash_device.h"
#include "tests/support/random.h"
#include "tests/support/tiny_model.h"
#include "tokenizer/folder.h"

namespace cria::testing {
namespace {

using ::testing::ElementsAre;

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

  void switch_prefix_cache_off() {
    context_.has_prefix_cache = false;
    scheduler_.emplace(context_);
  }

 private:
  int64_t pages_in_step_ = 0;
  Random random_{1};
  TinyModel model_;
  std::shared_ptr<const tokenizer::Tokenizer> tokenizer_ = read_text_model(model_.save()).tokenizer;
  GenerationConfig generation_;
  Capacity capacity_{
      .sequences = 4, .step_tokens = 100, .logit_rows = 4, .pages = 64, .context = 512};
  JobContext context_{*tokenizer_, generation_, 300, 512, nullptr, capacity_};
  std::optional<Scheduler> scheduler_{std::in_place, context_};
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

TEST_F(Planning, ContinuationsComputeThePromptOnce) {
  switch_prefix_cache_off();
  add(50, {.continuations = {"a", "bc", "d"}});
  EXPECT_THAT(step(), ElementsAre(50, 3, 2));
  EXPECT_THAT(step(), ElementsAre());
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

}  // namespace
}  // namespace cria::testing
