#pragma once

#include <functional>
#include <optional>
#include <stop_token>
#include <vector>

#include "tools/server/metrics.h"
#include "tools/server/task.h"

namespace cria::server {

/// What a request that was abandoned fails with.
Error cancellation();

/// A task while the engine runs it. Dropping it cancels what is left.
class Generation {
 public:
  struct Part {
    size_t prompt;
    Delta delta;
  };

  /// Throws if the engine refuses any of the prompts. `arrival` is when the request had been read.
  Generation(Engine& engine, Task& task, Metrics& metrics, Clock::time_point arrival,
             const std::stop_token& abandoned);
  ~Generation() {
    metrics_.count_end(static_cast<int>(streams_.size()), ending_, Clock::now() - arrival_);
  }

  // These two throw if the request failed, was abandoned, or has a choice that fails its schema.

  /// Waits for the next part; empty at the end. The prompts run together, but are read in turn.
  std::optional<Part> next();
  /// Waits for the end.
  Outcome finish();

  /// Whether `next` has something without waiting.
  [[nodiscard]] bool ready();

 private:
  template <class Read>
  auto noting_failure(const Read& read);
  void refuse_bad_ending(std::optional<FinishReason> reason);

  std::vector<Stream> streams_;
  std::stop_callback<std::function<void()>> cancel_;
  Metrics& metrics_;
  Clock::time_point arrival_;
  std::optional<Clock::duration> to_first_token_;
  size_t reading_ = 0;
  Metrics::Ending ending_ = Metrics::Ending::cancelled;
};

}  // namespace cria::server
