#include "engine/backend/cuda/group/rank_threads.h"

#include <atomic>
#include <latch>
#include <thread>

#include "tests/support/errors.h"

namespace cria::testing {
namespace {

using cuda::RankThreads;

RankThreads three_ranks(std::chrono::milliseconds timeout = std::chrono::minutes(5)) {
  return {{"first", "second", "third"}, timeout};
}

TEST(Ranks, AgreeOnTheLeastValueOfEachRound) {
  RankThreads threads = three_ranks();
  threads.run([&](int rank) {
    for (int round = 0; round < 200; ++round) {
      EXPECT_EQ(threads.least(rank, round + (rank + round) % 3), round);
    }
  });
}

TEST(Ranks, OneThatFailsIsNamedAndFreesThoseThatWaitForIt) {
  RankThreads threads = three_ranks();
  const auto task = [&](int rank) {
    if (rank == 1) throw Error(ErrorCode::device, "lost");
    threads.meet(rank);
  };
  EXPECT_THAT([&] { threads.run(task); }, fails_with(ErrorCode::device, "second: lost"));
  std::atomic<int> cleaned = 0;
  EXPECT_TRUE(threads.clean_up([&](int) { ++cleaned; }));
  EXPECT_EQ(cleaned, 3);
}

TEST(Ranks, ATimeoutNamesTheOneThatTheOthersWaitFor) {
  std::latch released(1);
  RankThreads threads = three_ranks(std::chrono::seconds(2));
  const auto task = [&](int rank) {
    if (rank == 1) released.wait();
    threads.meet(rank);
  };
  EXPECT_THAT([&] { threads.run(task); },
              ::testing::ThrowsMessage<Error>(::testing::StartsWith("second did not answer")));
  released.count_down();
  EXPECT_TRUE(threads.clean_up([](int) {}));
}

TEST(Ranks, ProgressPutsOffTheTimeoutUntilTheCallerGivesUp) {
  RankThreads threads = three_ranks(std::chrono::milliseconds(200));
  const auto endless = [&](int) {
    for (;; std::this_thread::sleep_for(std::chrono::milliseconds(1))) threads.note_progress();
  };
  int ticks = 0;
  const auto give_up_late = [&] {
    threads.note_progress();  // so that a slow machine makes no difference
    if (++ticks == 6) throw Error(ErrorCode::cancelled, "enough");
  };
  EXPECT_THAT([&] { threads.run(endless, give_up_late); },
              fails_with(ErrorCode::cancelled, "enough"));
}

}  // namespace
}  // namespace cria::testing
