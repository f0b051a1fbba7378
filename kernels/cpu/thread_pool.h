#pragma once

#include <atomic>
#include <cstddef>
#include <thread>
#include <vector>

#include "kernels/cpu/buffer.h"

namespace cria::cpu {

/// Runs the tasks of one operation at a time, on its workers and the calling thread. Workers spin
/// between operations, which come microseconds apart, and sleep when the engine is idle.
class ThreadPool {
 public:
  /// `threads` counts the calling thread, so it is at least 1.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool() { stop(); }

  [[nodiscard]] int size() const { return static_cast<int>(scratch_.size()); }

  /// Calls task(index, scratch) for each index below `count`, and waits. `scratch` is the running
  /// thread's own, with room for `scratch_bytes`. A task must not throw.
  template <class Task>
  void run(int count, size_t scratch_bytes, const Task& task) {
    reserve_scratch(scratch_bytes);
    dispatch(count, &task, [](const void* erased, int index, std::byte* scratch) {
      (*static_cast<const Task*>(erased))(index, scratch);
    });
  }

  template <class Task>
  void run(int count, const Task& task) {
    run(count, 0, [&](int index, std::byte*) { task(index); });
  }

 private:
  using Invoke = void (*)(const void* task, int index, std::byte* scratch);
  static constexpr int kStopping = -1;

  void reserve_scratch(size_t bytes);
  void dispatch(int count, const void* task, Invoke invoke);
  void run_unclaimed(int thread);
  void work(int thread);
  void stop();

  // A worker reads these only once it has claimed a task, so `run` never waits for an idle one.
  const void* task_ = nullptr;
  Invoke invoke_ = nullptr;
  int count_ = 0;
  std::vector<Buffer<std::byte>> scratch_;

  alignas(64) std::atomic<int> unclaimed_ = 0;
  alignas(64) std::atomic<int> unfinished_ = 0;
  std::vector<std::thread> workers_;
};

}  // namespace cria::cpu
