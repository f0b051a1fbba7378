#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "cria/error.h"
#include "cria/result.h"
#include "engine/backend/backend.h"
#include "engine/decoding/job.h"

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
  bool stopping = false;
  std::optional<Error> failure;  ///< Once the device has failed, every request gets this.
};

/// Carries one request's output from the engine's thread to its reader.
class Channel {
 public:
  /// When the request ends, it takes itself out of `mailbox->unfinished`.
  Channel(Job job, std::shared_ptr<Mailbox> mailbox);

  [[nodiscard]] const Job& job() const { return job_; }

  // For the engine's thread. Once the request has ended, these do nothing.
  void push(Delta delta);
  void add_prompt_logprob(float logprob);
  void fail(const Error& error);
  [[nodiscard]] bool abandoned() const { return abandoned_; }

  // For the reader.
  std::optional<Delta> next();
  Result result();
  void cancel();

  /// Written before the first token is pushed, if the job asks.
  RowInspection inspection;

 private:
  void end();

  const Job job_;
  const std::shared_ptr<Mailbox> mailbox_;
  std::atomic<bool> abandoned_ = false;

  std::mutex mutex_;  // taken before the mailbox's
  std::condition_variable changed_;
  int open_choices_;
  std::deque<Delta> unread_;
  Result result_;
  std::optional<Error> error_;
  bool reader_wants_parts_ = job_.streamed;
};

}  // namespace cria
