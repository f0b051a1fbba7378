#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <string>
#include <utility>
#include <variant>

#include "cria/error.h"
#include "cria/stream.h"

namespace cria::cli {

struct Line {
  size_t number;
  std::string id;
  std::variant<Stream, Error> outcome;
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

  explicit BatchLines(size_t capacity) : capacity_(capacity) {}

  /// False once closed.
  bool wait_for_room() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return counts_.all_read || lines_.size() < capacity_; });
    return !counts_.all_read;
  }

  void push(Line line) {
    const std::scoped_lock lock(mutex_);
    if (counts_.all_read) return;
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
    lines_.pop_front();
    ++counts_.written;
    changed_.notify_all();
  }

  /// Takes no more lines.
  void close() {
    const std::scoped_lock lock(mutex_);
    counts_.all_read = true;
    changed_.notify_all();
  }

  /// Closes, and ends the requests that are still running or waiting.
  void cancel() {
    close();
    const std::scoped_lock lock(mutex_);
    for (Line& line : lines_) {
      if (auto* stream = std::get_if<Stream>(&line.outcome)) stream->cancel();
    }
  }

  [[nodiscard]] Counts counts() const {
    const std::scoped_lock lock(mutex_);
    return counts_;
  }

 private:
  size_t capacity_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Line> lines_;
  Counts counts_;
};

}  // namespace cria::cli
