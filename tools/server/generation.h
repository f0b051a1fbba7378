#pragma once

#include <functional>
#include <optional>
#include <stop_token>
#include <vector>

#include "tools/server/metrics.h"
#include "tools/server/task.h"

namespace cria::server {

/// The error of a request whose client has hung up, or that has outlasted the drain.
Error cancellation();

/// A task while the engine runs it. No method waits. Dropping it cancels what is left.
class Generation {
 public:
  struct Part {
    size_t prompt;
    Delta delta;
  };

  /// Submits the task's prompts, or throws. `arrival` is when the request had been read. `wake` is
  /// called, from any thread, when a `poll` that gave nothing is worth repeating.
  Generation(const Model& model, Task& task, Clock::time_point arrival,
             const std::stop_token& abandoned, const std::function<void()>& wake);
  ~Generation() {
    metrics_.count_end(static_cast<int>(streams_.size()), ending_, Clock::now() - arrival_);
  }

  /// The next part, if one is ready. The prompts run together, but are read in turn. Throws if the
  /// request failed, was abandoned, or has a choice that fails its constraint.
  std::optional<Part> poll();
  /// Whether `poll` has given every part.
  [[nodiscard]] bool ended() const { return reading_ == streams_.size(); }
  /// Only once it has ended.
  Outcome finish();

 private:
  std::vector<Stream> streams_;
  std::stop_callback<std::function<void()>> cancel_;
  Metrics& metrics_;
  Clock::time_point arrival_;
  std::optional<Clock::duration> to_first_token_;
  size_t reading_ = 0;  // an index in `streams_`
  Metrics::Ending ending_ = Metrics::Ending::cancelled;
};

}  // namespace cria::server
