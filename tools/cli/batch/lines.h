#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <utility>

#include "tools/cli/batch/job.h"

namespace cria::cli {

struct Line {
  size_t number;
  bool is_openai;
  std::string digest;  ///< Empty if the results go to standard output.
  std::unique_ptr<BatchJob> job;
  Load load = job->load();
};

/// The lines that have been started and not yet written, in order. One thread adds them and another
/// writes them, so that a result goes out when it is ready even while the input is silent.
class BatchLines {
 public:
  struct Counts {
    size_t read = 0;
    size_t written = 0;
    bool all_read = false;
  };

  explicit BatchLines(int max_batch) : max_batch_(max_batch) {}

  /// Is stopped once they are closed.
  [[nodiscard]] std::stop_token closing() const { return closing_.get_token(); }

  /// False once closed.
  bool wait_for_room() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return counts_.all_read || load_.has_room(max_batch_); });
    return !counts_.all_read;
  }

  /// Waits until more than `written` lines are written. False if no more will be, or once closed.
  bool wait_for_more_than(size_t written) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock,
                  [&] { return counts_.all_read || counts_.written > written || lines_.empty(); });
    return !counts_.all_read && counts_.written > written;
  }

  void push(Line line) {
    const std::scoped_lock lock(mutex_);
    if (counts_.all_read) return;
    load_ += line.load;
    lines_.push_back(std::move(line));
    ++counts_.read;
    changed_.notify_all();
  }

  /// The oldest line, valid until `pop`; null once closed and empty.
  Line* wait_for_oldest() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return counts_.all_read || !lines_.empty(); });
    return lines_.empty() ? nullptr : &lines_.front();
  }

  void pop() {
    const std::scoped_lock lock(mutex_);
    load_ -= lines_.front().load;
    lines_.pop_front();
    ++counts_.written;
    changed_.notify_all();
  }

  /// Takes no more lines.
  void close() {
    const std::scoped_lock lock(mutex_);
    counts_.all_read = true;
    closing_.request_stop();
    changed_.notify_all();
  }

  /// Closes, and ends the requests that are still running or waiting.
  void cancel() {
    close();
    const std::scoped_lock lock(mutex_);
    for (Line& line : lines_) line.job->cancel();
  }

  [[nodiscard]] Counts counts() const {
    const std::scoped_lock lock(mutex_);
    return counts_;
  }

 private:
  int max_batch_;
  std::stop_source closing_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Line> lines_;
  Load load_;
  Counts counts_;
};

}  // namespace cria::cli
