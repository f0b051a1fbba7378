#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "cria/embedding.h"
#include "cria/error.h"
#include "cria/result.h"
#include "engine/backend/backend.h"
#include "engine/base/guest.h"
#include "engine/output/ready_streams.h"
#include "engine/request/job.h"

namespace cria {

/// Is told what becomes of requests, on the thread that causes it and under the channel's lock.
class ChannelListener {
 public:
  virtual ~ChannelListener() = default;

  /// The request's sequences are no longer wanted: it was cancelled, or its result is too large.
  virtual void on_cancel() = 0;
  /// Called once for each request, before its reader can see the end.
  virtual void on_end(const Job& job) = 0;
};

/// Carries one request's output from the engine's thread to its reader. The output is held once, as
/// the growing result, and the reader cuts its deltas from that.
class Channel {
 public:
  /// `listener` may be null. A request whose result outgrows `max_bytes` fails.
  explicit Channel(Job job, std::shared_ptr<ChannelListener> listener = nullptr,
                   size_t max_bytes = size_t{512} << 20);

  [[nodiscard]] const Job& job() const { return job_; }

  // For the engine's thread. Once the request has ended, these do nothing.
  void push(const Delta& delta);
  /// Ends the choices from `first` on, which have no output.
  void end_choices(int first, FinishReason reason);
  void add_prompt_logprob(float logprob, std::span<const Sampled> top);
  /// It has left the queue.
  void note_start();
  /// This many of the prompt's tokens are in the cache. It does nothing unless that is a new high.
  void push_progress(int tokens);
  void set_cached_tokens(int tokens);
  /// For a beam search that found fewer choices than were asked for. Call it before any `push`.
  void keep_choices(int count);
  void fail(const Error& error);
  /// Whether the request was cancelled or has failed.
  [[nodiscard]] bool abandoned() const { return abandoned_; }

  // For the reader. In a child of `fork`, those that would wait throw and the others do nothing.
  std::optional<Delta> next();
  bool wait_for(std::chrono::milliseconds timeout);
  /// Whether the request has ended, after waiting at most that long.
  bool wait_for_end(std::chrono::milliseconds timeout);
  /// Null ends the watch.
  void watch(std::shared_ptr<ReadyStreams::Watch> watch);
  /// Waits for the end. A failure is in the result's `error`.
  Result outcome();
  void cancel();
  [[nodiscard]] size_t output_bytes() const { return output_bytes_; }

  /// Written before the first token is pushed, if `Job::inspect` is set.
  RowInspection inspection;
  /// If `Job::pooling` is set, each choice writes its part before it ends.
  Embeddings embeddings;

 private:
  /// Where one delta lies in the result.
  struct Part {
    struct Range {
      uint32_t first, size;
    };

    int choice;
    Range text, tokens, reasoning, calls;
    int progress;  ///< If it is not 0, the part has nothing else.
    uint16_t reasoning_tokens;
    bool last;
  };

  bool take_bytes(size_t bytes);
  void end();
  void wake_reader();
  /// Sets one of the timings to now, unless it is set.
  void stamp(double& seconds) const;
  [[nodiscard]] bool readable() const { return parts_read_ < parts_.size() || open_choices_ == 0; }

  const Job job_;
  const std::shared_ptr<ChannelListener> listener_;
  const HomeProcess home_;
  const size_t max_bytes_;
  const std::chrono::steady_clock::time_point arrival_ = std::chrono::steady_clock::now();
  std::atomic<bool> abandoned_ = false;
  std::atomic<size_t> output_bytes_ = 0;

  std::mutex mutex_;
  std::condition_variable has_part_;
  std::condition_variable has_ended_;
  std::shared_ptr<ReadyStreams::Watch> watch_;
  int progress_ = 0;
  int open_choices_;
  Result result_;
  std::vector<Part> parts_;
  size_t parts_read_ = 0;
};

}  // namespace cria
