#include "kernels/cpu/thread_pool.h"

#include <gmock/gmock.h>

#include <chrono>
#include <thread>

namespace cria::testing {
namespace {

TEST(ThreadPool, RunsEachTaskOnceWhetherWorkersSpinOrSleep) {
  cpu::ThreadPool pool(4);
  for (int round = 0; round < 2000; ++round) {
    if (round % 500 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    std::vector<int> runs(round % 23);
    pool.run(static_cast<int>(runs.size()), [&](int task) { ++runs[task]; });
    ASSERT_THAT(runs, ::testing::Each(1));
  }
}

TEST(ThreadPool, GivesTasksThatRunTogetherDifferentScratch) {
  cpu::ThreadPool pool(2);
  std::atomic<int> started = 0;
  std::byte* scratches[2] = {};
  pool.run(2, 100'000, [&](int task, std::byte* scratch) {
    scratches[task] = scratch;
    scratch[99'999] = std::byte{1};
    for (++started; started < 2;) std::this_thread::yield();
  });
  EXPECT_NE(scratches[0], scratches[1]);
}

}  // namespace
}  // namespace cria::testing
