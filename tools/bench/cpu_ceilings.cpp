#include <algorithm>
#include <chrono>
#include <vector>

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

Ceilings measure_cpu_ceilings(int threads) {
  constexpr int kTasks = 256;
  constexpr size_t kTaskFloats = size_t{1} << 20;
  constexpr size_t kTaskMultiplyAdds = size_t{1} << 22;
  cpu::ThreadPool pool(threads);
  std::vector<float> results(kTasks);
  const auto least_seconds = [&](const auto& task) {
    std::chrono::duration<double> least = std::chrono::hours(1);
    // Enough repeats for the system to have spread the threads over its cores.
    for (int repeat = 0; repeat < 20; ++repeat) {
      const Clock::time_point start = Clock::now();
      pool.run(kTasks, [&](int index) { results[index] = task(index); });
      least = std::min<decltype(least)>(least, Clock::now() - start);
    }
    return least.count();
  };

  const std::vector<float> values(kTasks * kTaskFloats, 1);
  const double reading = least_seconds([&](int index) {
    return HWY_DYNAMIC_DISPATCH(sum_all)(&values[index * kTaskFloats], kTaskFloats);
  });
  const double computing = least_seconds(
      [](int) { return HWY_DYNAMIC_DISPATCH(multiply_add)(0.5F, kTaskMultiplyAdds); });
  return {sizeof(float) * kTasks * kTaskFloats / reading,
          2.0 * kTasks * kTaskMultiplyAdds / computing};
}

}  // namespace cria::bench
#endif
