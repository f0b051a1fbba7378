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

class Channel;

/// What the engine's thread shares with all of its requests, which may outlive it.
struct Mailbox {
  std::mutex mutex;
  std::condition_variable has_work;
  std::condition_variable has_room;
  std::vector<std::shared_ptr<Channel>> arrivals;
  int unfinished = 0;
  bool has_cancellation = false;
  bool has_grammar = false;  ///< One has been compiled.
  bool stopping = false;
  std::optional<Error> failure;  ///< Once the device has failed, every request gets this.
};

/// Carries one request's output from the engine's thread to its reader. The output is held once, as
/// the growing result, and the reader cuts its own parts from that.
class Channel {
 public:
  /// When the request ends, it takes itself out of `mailbox->unfinished`.
  Channel(Job job, std::shared_ptr<Mailbox> mailbox);

  [[nodiscard]] const Job& job() const { return job_; }

  // For the engine's thread. Once the request has ended, these do nothing.
  void push(const Delta& delta);
  void add_prompt_logprob(float logprob, std::span<const Sampled> top);
  void set_cached_tokens(int tokens);
  /// Before any is pushed, when beam search has found fewer than were asked for.
  void keep_choices(int count);
  void fail(const Error& error);
  [[nodiscard]] bool abandoned() const { return abandoned_; }

  // For the reader.
  std::optional<Delta> next();
  bool wait_for(std::chrono::milliseconds timeout);
  void on_ready(std::function<void()> callback);
  /// Waits for the end. A failure is in the result's `error`.
  Result outcome();
  void cancel();

  /// Written before the first token is pushed, if the job asks.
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
  const std::shared_ptr<Mailbox> mailbox_;
  std::atomic<bool> abandoned_ = false;

  std::mutex mutex_;  // taken before the mailbox's
  std::condition_variable has_part_;
  std::condition_variable has_ended_;
  std::function<void()> on_ready_;  // called with the mutex held, so replacing it waits for a call
  int open_choices_;
  Result result_;
  std::vector<Part> parts_;
  size_t parts_read_ = 0;
};

}  // namespace cria
