#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "cria/error.h"
#include "cria/result.h"
#include "engine/backend/backend.h"
#include "engine/request/job.h"

namespace cria {

/// Is told what becomes of requests, on the thread that causes it and under the channel's lock.
class ChannelListener {
 public:
  virtual ~ChannelListener() = default;

  /// The reader has cancelled a request that has not ended.
  virtual void on_cancel() = 0;
  /// Called once for each request, before its reader can see the end.
  virtual void on_end() = 0;
};

/// Carries one request's output from the engine's thread to its reader. The output is held once, as
/// the growing result, and the reader cuts its deltas from that.
class Channel {
 public:
  /// `listener` may be null.
  explicit Channel(Job job, std::shared_ptr<ChannelListener> listener = nullptr);

  [[nodiscard]] const Job& job() const { return job_; }

  // For the engine's thread. Once the request has ended, these do nothing.
  void push(const Delta& delta);
  void add_prompt_logprob(float logprob, std::span<const Sampled> top);
  void set_cached_tokens(int tokens);
  /// For a beam search that found fewer choices than were asked for. Call it before any `push`.
  void keep_choices(int count);
  void fail(const Error& error);
  /// Whether the request was cancelled or has failed.
  [[nodiscard]] bool abandoned() const { return abandoned_; }

  // For the reader.
  std::optional<Delta> next();
  bool wait_for(std::chrono::milliseconds timeout);
  void on_ready(std::function<void()> callback);
  /// Waits for the end. A failure is in the result's `error`.
  Result outcome();
  void cancel();

  /// Written before the first token is pushed, if `Job::inspect` is set.
  RowInspection inspection;

 private:
  /// Where one delta lies in the result.
  struct Part {
    int choice;
    uint32_t first_byte, bytes;
    uint32_t first_token, tokens;
    bool last;
  };

  void end();
  void wake_reader();
  [[nodiscard]] bool readable() const { return parts_read_ < parts_.size() || open_choices_ == 0; }

  const Job job_;
  const std::shared_ptr<ChannelListener> listener_;
  std::atomic<bool> abandoned_ = false;

  std::mutex mutex_;
  std::condition_variable has_part_;
  std::condition_variable has_ended_;
  std::function<void()> on_ready_;  // called with the mutex held, so replacing it waits for a call
  int open_choices_;
  Result result_;
  std::vector<Part> parts_;
  size_t parts_read_ = 0;
};

}  // namespace cria
