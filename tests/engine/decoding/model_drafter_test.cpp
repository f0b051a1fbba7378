#include "engine/decoding/model_drafter.h"

#include <gtest/gtest.h>

#include <array>

#include "tests/engine/scheduler/hash_device.h"

namespace cria::testing {
namespace {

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

}  // namespace
}  // namespace cria::testing
