#pragma once

#include <chrono>
#include <mutex>
#include <thread>

#include "cria/engine.h"
#include "tools/cli/batch/lines.h"

namespace cria::cli {

/// Watches a batch from a thread of its own. It keeps a line of progress on standard error if that
/// is a terminal, and turns SIGINT, SIGTERM or SIGHUP into a cancellation, so that what has
/// finished is still written. The program ends without that if the writing stalls, or at another
/// signal a second or more later.
class BatchMonitor {
 public:
  BatchMonitor(const Engine& engine, BatchLines& lines);
  BatchMonitor(const BatchMonitor&) = delete;
  BatchMonitor& operator=(const BatchMonitor&) = delete;
  ~BatchMonitor();

  /// Calls `write` with the line of progress out of the way.
  template <class Write>
  void without_progress(const Write& write) {
    const std::scoped_lock lock(terminal_mutex_);
    erase_progress();
    write();
  }

  /// Leaves the totals on a terminal. If a signal came, ends the program by it.
  void finish();

 private:
  void watch(const std::stop_token& stop);
  void draw_progress();
  void erase_progress();

  const Engine& engine_;
  BatchLines& lines_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::mutex terminal_mutex_;
  bool progress_shown_ = false;
  std::jthread thread_;
};

}  // namespace cria::cli
