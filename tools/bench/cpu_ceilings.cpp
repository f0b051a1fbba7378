#include <algorithm>
#include <cmath>
#include <vector>

#include "engine/base/host_limits.h"
#include "kernels/cpu/thread_pool.h"
#include "tools/bench/ceilings.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tools/bench/cpu_ceilings.cpp"
#include <hwy/foreach_target.h>  // before every other Highway header

#include "kernels/cpu/vectors-inl.h"
#include "tools/bench/clock.h"

HWY_BEFORE_NAMESPACE();
namespace cria::bench::HWY_NAMESPACE {

using namespace cpu::HWY_NAMESPACE;  // NOLINT(google-build-using-namespace)

/// `count` is a multiple of 64.
float sum_all(const float* values, size_t count) {
  constexpr int kSums = 64 / kLanes;
  constexpr size_t kAhead = 1024;
  Vector sums[kSums];
  std::fill_n(sums, kSums, broadcast(0));
  for (size_t first = 0; first < count; first += 64) {
    for (int i = 0; i < 64; i += 16) __builtin_prefetch(values + first + kAhead + i);
#pragma GCC unroll 16
    for (int i = 0; i < kSums; ++i) sums[i] = hn::Add(sums[i], load(values + first + i * kLanes));
  }
  for (int i = 1; i < kSums; ++i) sums[0] = hn::Add(sums[0], sums[i]);
  return sum_of(sums[0]);
}

/// Makes at least `count` multiply-adds, in enough chains to hide their latency.
float multiply_add(float factor, size_t count) {
  constexpr int kChains = 12;
  Vector sums[kChains];
  for (int i = 0; i < kChains; ++i) sums[i] = broadcast(factor + static_cast<float>(i));
  const Vector factors = broadcast(factor);
  for (size_t done = 0; done < count; done += size_t{kChains} * kLanes) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = hn::MulAdd(sum, factors, factors);
  }
  for (int i = 1; i < kChains; ++i) sums[0] = hn::Add(sums[0], sums[i]);
  return sum_of(sums[0]);
}

}  // namespace cria::bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cria::bench {

HWY_EXPORT(sum_all);
HWY_EXPORT(multiply_add);

namespace {

/// The least time for this many calls of `task`, shared among the threads.
double least_seconds(int threads, int tasks, const auto& task) {
  cpu::ThreadPool pool(thread_count(threads));
  std::vector<float> results(tasks);
  const Budget time(2);
  double least = INFINITY;
  // Enough repeats for the system to have spread the threads over its cores.
  for (int repeat = 0; repeat < 20 && !time.spent(); ++repeat) {
    const Clock::time_point start = Clock::now();
    pool.run(tasks, [&](int index) { results[index] = task(index); });
    least = std::min(least, seconds_since(start));
  }
  return least;
}

}  // namespace

double cpu_bytes_per_second(int threads, size_t bytes) {
  constexpr size_t kTaskFloats = size_t{1} << 20;
  const int tasks = std::max(1, static_cast<int>(bytes / sizeof(float) / kTaskFloats));
  const std::vector<float> values(tasks * kTaskFloats, 1);
  return sizeof(float) * values.size() / least_seconds(threads, tasks, [&](int index) {
           return HWY_DYNAMIC_DISPATCH(sum_all)(&values[index * kTaskFloats], kTaskFloats);
         });
}

double cpu_flops_per_second(int threads) {
  constexpr int kTasks = 256;
  constexpr size_t kTaskMultiplyAdds = size_t{1} << 22;
  return 2.0 * kTasks * kTaskMultiplyAdds / least_seconds(threads, kTasks, [](int) {
           return HWY_DYNAMIC_DISPATCH(multiply_add)(0.5F, kTaskMultiplyAdds);
         });
}

}  // namespace cria::bench
#endif
