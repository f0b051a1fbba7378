#pragma once

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "cria/info.h"
#include "engine/output/channel.h"

namespace cria {

/// The queue from callers' threads to the engine's, bounded in requests and in their bytes. A
/// request keeps its place until it ends. Channels share the queue, since they may outlive the
/// engine.
class RequestQueue final : public ChannelListener,
                           public std::enable_shared_from_this<RequestQueue> {
 public:
  enum class WhenFull { wait, refuse };
  using Channels = std::vector<std::shared_ptr<Channel>>;

  /// What has happened, besides arrivals, since the engine's thread last looked.
  struct Events {
    bool cancellation = false;
    bool stop = false;
  };

  explicit RequestQueue(int capacity, size_t max_bytes = size_t{1} << 30)
      : capacity_(capacity), max_bytes_(max_bytes) {}

  /// Queues the job once there is room. Throws `Error` if it refuses, or if the engine has failed.
  std::shared_ptr<Channel> push(Job job, WhenFull when_full);
  /// The same, but gives null and leaves `job` as it was if no room comes in time.
  std::shared_ptr<Channel> push_within(Job& job, std::chrono::milliseconds timeout);
  /// Ends the wait of `take`.
  void wake();
  void stop();
  [[nodiscard]] Status status() const;

  // For the engine's thread.

  /// Moves new requests to the empty `arrivals`. With `wait`, it first sleeps until anything
  /// happens.
  Events take(Channels& arrivals, bool wait);
  /// Fails the requests not yet taken, and every later `push`.
  void fail(const Error& error);

 private:
  void on_cancel() override;
  void on_end(const Job& job) override;
  // The lock must be held for these.
  [[nodiscard]] bool can_answer(size_t bytes) const;
  std::shared_ptr<Channel> admit(Job job, size_t bytes);
  void notify_engine();

  const int capacity_;
  const size_t max_bytes_;
  mutable std::mutex mutex_;  // taken after a channel's
  std::condition_variable has_news_;
  std::condition_variable has_room_;
  Channels arrivals_;
  Events events_;
  bool news_ = false;
  Status status_;
  size_t bytes_ = 0;  // of the unfinished requests
};

}  // namespace cria
