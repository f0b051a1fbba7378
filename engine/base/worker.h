#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <optional>
#include <utility>

#include "engine/base/thread.h"

namespace cria {

template <class T>
bool is_ready(const std::future<T>& future) {
  return future.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

/// Runs tasks in order on one thread, which starts with the first. The destructor waits for the
/// task that is running, and drops the others.
class Worker {
 public:
  /// `on_done` is called on the thread after each task, once its future is ready.
  explicit Worker(std::function<void()> on_done = {}) : on_done_(std::move(on_done)) {}

  /// For any thread.
  template <class Call>
  std::future<std::invoke_result_t<Call>> post(Call call) {
    std::packaged_task<std::invoke_result_t<Call>()> task(std::move(call));
    auto result = task.get_future();
    const std::scoped_lock lock(mutex_);
    if (!thread_) thread_.emplace([this](const std::stop_token& stop) { work(stop); });
    tasks_.emplace_back(std::move(task));
    has_task_.notify_one();
    return result;
  }

 private:
  void work(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (has_task_.wait(lock, stop, [&] { return !tasks_.empty(); }) && !stop.stop_requested()) {
      std::packaged_task<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      task();
      if (on_done_) on_done_();
      lock.lock();
    }
  }

  const std::function<void()> on_done_;
  std::mutex mutex_;
  std::condition_variable_any has_task_;
  std::deque<std::packaged_task<void()>> tasks_;
  std::optional<Thread> thread_;
};

}  // namespace cria
