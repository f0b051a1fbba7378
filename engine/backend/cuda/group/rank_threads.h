#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "engine/base/thread.h"

namespace cria::cuda {

/// A thread for each GPU of a group, which all run the same task, and the group's first failure.
/// One thread cannot launch for them all: a launch may block until another rank has made its own.
class RankThreads {
 public:
  using Task = std::function<void(int rank)>;

  /// `names` are for errors. A task that shows no progress for `timeout` fails the group.
  RankThreads(std::vector<std::string> names, std::chrono::duration<double> timeout);

  /// Waits for every rank, and throws the group's failure if it has one. After a timeout the task
  /// may still be running, so it must not refer to what the caller frees. `meanwhile` is called on
  /// this thread, ten times a second; an exception from it fails the group.
  void run(Task task, const std::function<void()>& meanwhile = {});
  /// Like `run`, but also after a failure. Returns false if a rank never came back: this
  /// object, and all that its tasks use, must then be left as they are.
  [[nodiscard]] bool clean_up(Task task);

  // The rest are for any thread.

  /// The least of the values that the ranks give. All must call it, unless the group fails.
  int64_t least(int rank, int64_t own);
  /// A barrier.
  void meet(int rank) { least(rank, 0); }
  /// Starts the timeout again, as the two above do. Throws if the group has failed.
  void note_progress();

  /// Only the first counts, since the rest follow from it. With no rank, it names them all.
  void fail(std::optional<int> rank, const std::exception_ptr& error);
  void throw_if_failed() const;
  /// Returns whether the group has failed, after a short while or as soon as it does.
  [[nodiscard]] bool wait_for_failure(const std::stop_token& stop) const;

 private:
  using Lock = std::unique_lock<std::mutex>;

  void serve(const std::stop_token& stop, int rank);
  void post(Task task);
  [[nodiscard]] bool is_idle() const;
  /// Returns false, having failed the group, if a rank is still busy at the timeout.
  bool wait_until_idle(Lock& lock, const std::function<void()>& meanwhile = {});
  void set_failure(const std::exception_ptr& error);

  std::vector<std::string> names_;
  std::chrono::duration<double> timeout_;

  mutable std::mutex mutex_;
  std::condition_variable_any posted_;
  std::condition_variable finished_;
  mutable std::condition_variable_any failed_or_agreed_;
  Task task_;
  std::vector<bool> is_busy_;
  int64_t idle_ticks_ = 0;  // since the last sign of progress
  std::exception_ptr failure_;

  // For `least`.
  std::vector<bool> has_arrived_;
  int64_t round_ = 0;
  int64_t least_so_far_ = 0;
  int64_t agreed_ = 0;

  std::deque<Thread> threads_;  // last, so that they end first
};

}  // namespace cria::cuda
