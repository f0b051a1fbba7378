#pragma once

#include <chrono>
#include <memory>
#include <vector>

#include "cria/engine.h"

namespace cria {

/// Requests that one call waits for. Those that have not ended are cancelled with it.
class PendingResults {
 public:
  static constexpr std::chrono::milliseconds kReportInterval{50};

  /// `on_progress` may be empty, and must outlive it.
  explicit PendingResults(const BatchCallback& on_progress) : on_progress_(on_progress) {}

  void add(const std::shared_ptr<Channel>& channel);
  /// Reports the progress if that is due. Once the caller has said no, all are cancelled.
  bool goes_on();
  /// Waits for all. There are `count`: one that was never added has a lone cancelled choice.
  std::vector<Result> results(size_t count);

 private:
  void report();

  const BatchCallback& on_progress_;
  std::vector<Stream> streams_;
  std::vector<std::shared_ptr<Channel>> channels_;
  std::vector<Channel*> running_;
  std::chrono::steady_clock::time_point last_report_ = std::chrono::steady_clock::now();
  bool is_cancelled_ = false;
};

}  // namespace cria
