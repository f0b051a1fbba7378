#include "kernels/cpu/thread_pool.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <bit>

namespace cria::cpu {
namespace {

constexpr int kSpinsBeforeYielding = 2048;
constexpr int kSpinsBeforeSleeping = kSpinsBeforeYielding + 1024;

void relax(int spins) {
  if (spins < kSpinsBeforeYielding) {
    hwy::Pause();
  } else {
    std::this_thread::yield();
  }
}

}  // namespace

ThreadPool::ThreadPool(int threads) : scratch_(threads) {
  try {
    for (int thread = 1; thread < size(); ++thread) {
      workers_.emplace_back([this, thread] { work(thread); });
    }
  } catch (...) {
    stop();
    throw;
  }
}

void ThreadPool::stop() {
  unclaimed_ = kStopping;
  unclaimed_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::reserve_scratch(size_t bytes) {
  for (Buffer<std::byte>& scratch : scratch_) {
    if (scratch.size() < bytes) scratch = Buffer<std::byte>(std::bit_ceil(bytes));
  }
}

void ThreadPool::dispatch(int count, const void* task, Invoke invoke) {
  if (count == 1) return invoke(task, 0, scratch_.front().data());
  task_ = task;
  invoke_ = invoke;
  count_ = count;
  unfinished_.store(count, std::memory_order_relaxed);
  unclaimed_ = count;
  unclaimed_.notify_all();
  run_unclaimed(0);
  for (int spins = 0; unfinished_.load(std::memory_order_acquire) != 0;) {
    relax(spins);
    spins = std::min(spins + 1, kSpinsBeforeYielding);
  }
}

void ThreadPool::run_unclaimed(int thread) {
  int left = unclaimed_.load(std::memory_order_relaxed);
  while (left > 0) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1, std::memory_order_acquire)) continue;
    invoke_(task_, count_ - left, scratch_[thread].data());
    unfinished_.fetch_sub(1, std::memory_order_release);
    left = unclaimed_.load(std::memory_order_relaxed);
  }
}

void ThreadPool::work(int thread) {
  for (int spins = 0;;) {
    const int left = unclaimed_.load(std::memory_order_relaxed);
    if (left == kStopping) return;
    if (left > 0) {
      run_unclaimed(thread);
      spins = 0;
    } else if (spins < kSpinsBeforeSleeping) {
      relax(spins++);
    } else {
      unclaimed_.wait(0);
      spins = 0;
    }
  }
}

}  // namespace cria::cpu
