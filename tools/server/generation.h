#pragma once

#include <exception>
#include <functional>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include "tools/server/memory_budget.h"
#include "tools/server/metrics.h"
#include "tools/server/stream_watcher.h"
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

  /// Submits the task's prompts, or throws. `arrival` is when the request had been read. `group` is
  /// woken when a `poll` that gave nothing is worth repeating. It and `allowance` must outlive this
  /// object.
  Generation(const Model& model, Task& task, Allowance& allowance, Clock::time_point arrival,
             const std::stop_token& abandoned, const StreamWatcher::Group& group);
  ~Generation() {
    metrics_.count_end(static_cast<int>(prompts_), ending_, Clock::now() - arrival_);
  }

  /// The next part, if one is ready. The prompts run together, but are read in turn. Throws if the
  /// request failed, was abandoned, or has a choice that fails its constraint.
  std::optional<Part> poll();
  /// Whether `poll` has given every part.
  [[nodiscard]] bool ended() const { return reading_ == prompts_; }
  /// Call this regularly, since the engine does not wait for `poll`. If the output has outgrown a
  /// reply's limit or the allowance, it is dropped, and the next `poll` throws.
  void weigh_output();
  /// Only once it has ended.
  Outcome finish();

 private:
  std::span<Stream> submit(const Model& model, Task& task, const std::stop_token& abandoned);

  size_t prompts_;
  Allowance& allowance_;
  const StreamWatcher::Group& group_;
  size_t input_bytes_;  // what is held whatever the output
  std::vector<Stream> generating_;
  std::optional<EmbeddingStream> embedding_;
  std::span<Stream> streams_;  // whichever of those two the task has
  std::stop_callback<std::function<void()>> cancel_;
  Metrics& metrics_;
  Clock::time_point arrival_;
  std::optional<Clock::duration> to_first_token_;
  std::exception_ptr outgrown_;
  size_t reading_ = 0;  // an index in `streams_`
  Metrics::Ending ending_ = Metrics::Ending::cancelled;
};

}  // namespace cria::server
