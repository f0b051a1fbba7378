// The order of requests of different priorities, counted in steps of the stand-in device.

#include <gmock/gmock.h>

#include "engine/scheduler/scheduler.h"
#include "tests/engine/scheduler/hash_device.h"
#include "tests/support/random.h"
#include "tokenizer/folder.h"

namespace cria::testing {
namespace {

class Priorities : public ::testing::Test {
 protected:
  using Running = std::shared_ptr<Channel>;

  void open(int sequences, int pages) {
    const Capacity capacity{.sequences = sequences,
                            .step_tokens = 32,
                            .logit_rows = sequences,
                            .pages = pages,
                            .context = pages * kPageTokens};
    context_.max_context = capacity.context;
    device_.emplace(capacity);
    context_.capacity = capacity;
    scheduler_.emplace(context_);
  }

  Running add(int priority, int prompt_tokens, int max_tokens) {
    const Request request{.prompt = random_.tokens(prompt_tokens, 200),
                          .max_tokens = max_tokens,
                          .ignore_eos = true,
                          .cache_prompt = false,
                          .priority = priority};
    const auto channel = std::make_shared<Channel>(make_job(request, context_));
    scheduler_->add(channel);
    return channel;
  }

  void step() {
    Batch batch;
    ASSERT_TRUE(scheduler_->schedule(batch));
    scheduler_->update(batch, device_->run(batch.step));
  }

  /// Reads what it has. True once it has ended.
  static bool has_ended(const Running& request) {
    while (request->wait_for({})) {
      if (!request->next()) return true;
    }
    return false;
  }

  int steps_to_end(const Running& request) {
    int steps = 0;
    for (; !has_ended(request) && !HasFailure(); ++steps) step();
    return steps;
  }

  [[nodiscard]] int64_t preemptions() const {
    Statistics statistics;
    scheduler_->report(statistics);
    return statistics.preemptions;
  }

 private:
  Random random_{1};
  TinyModel model_;
  std::shared_ptr<const tokenizer::Tokenizer> tokenizer_ = read_text_model(model_.save()).tokenizer;
  GenerationConfig generation_;
  JobContext context_{*tokenizer_, generation_, 300};
  std::optional<HashDevice> device_;
  std::optional<Scheduler> scheduler_;
};

TEST_F(Priorities, UrgentRequestsTakeSlotsInTheNextStep) {
  open(4, 64);
  for (int i = 0; i < 8; ++i) add(0, 4, 100);
  step();
  const Running urgent[] = {add(-1, 4, 1), add(-2, 4, 1)};
  step();
  EXPECT_TRUE(has_ended(urgent[0]) && has_ended(urgent[1]));
  EXPECT_EQ(preemptions(), 2);
  const Running equal = add(0, 4, 1);
  EXPECT_GT(steps_to_end(equal), 150);
  EXPECT_EQ(preemptions(), 2);
}

TEST_F(Priorities, AnUrgentRequestTakesPages) {
  open(4, 4);
  const Running background = add(1, 30, 30);
  for (int i = 0; i < 10; ++i) step();
  EXPECT_EQ(steps_to_end(add(0, 30, 1)), 1);
  steps_to_end(background);
  EXPECT_EQ(background->outcome().choices[0].tokens.size(), 30);
}

TEST_F(Priorities, AnUrgentPromptGoesBeforeTheRestOfALongOne) {
  open(4, 64);
  add(1, 500, 1);
  step();
  EXPECT_EQ(steps_to_end(add(0, 60, 1)), 2);
  EXPECT_EQ(preemptions(), 0);
}

TEST_F(Priorities, NothingStarvesAndABacklogDoesNotTakeOver) {
  open(1, 16);
  std::vector<Running> backlog{add(5, 100, 50)};
  for (int i = 0; i < 20; ++i) backlog.push_back(add(i % 4 + 1, 10, 50));
  int longest = 0;
  int steps = 0;
  // Another urgent request is always waiting, and each ends in the step that starts it.
  for (Running urgent = add(0, 4, 1); !has_ended(backlog.front()) && !HasFailure();) {
    const int taken = steps_to_end(std::exchange(urgent, add(0, 4, 1)));
    longest = std::max(longest, taken);
    // Its 50 tokens take two turns, each after 256 steps.
    ASSERT_LT(steps += taken, 2 * 256 + 100);
  }
  EXPECT_LT(longest, 50);
}

TEST_F(Priorities, APromptThatIsPreemptedAgainAndAgainIsFinishedInTheEnd) {
  open(1, 32);
  const Running background = add(1, 500, 1);
  for (int round = 0; !has_ended(background); ++round) {
    ASSERT_LT(round, 10);
    for (int i = 0; i < 3 && !has_ended(background); ++i) step();
    steps_to_end(add(0, 4, 1));
  }
}

TEST_F(Priorities, ALongPromptInItsTurnLeavesRoomForUrgentOnes) {
  open(2, 128);
  const Running background = add(1, 1600, 1);
  // Each of these takes a whole step, unless the turn takes half.
  int longest = 0;
  for (int round = 0; !has_ended(background); ++round) {
    ASSERT_LT(round, 400);
    longest = std::max(longest, steps_to_end(add(0, 32, 1)));
  }
  EXPECT_EQ(longest, 2);
}

}  // namespace
}  // namespace cria::testing
