#pragma once

#include <memory>
#include <mutex>

#include "cria/info.h"
#include "engine/backend/backend.h"
#include "engine/runtime/grammar_queue.h"
#include "engine/runtime/request_queue.h"
#include "engine/scheduler/scheduler.h"

namespace cria {

/// Written by the engine's thread, and read by any.
struct SharedStatistics {
  mutable std::mutex mutex;
  Statistics value;
};

/// The work of the engine's thread: take in requests, then schedule, run and update, over and over.
class StepLoop {
 public:
  /// `queue`, `statistics` and what `context` refers to must outlive the loop.
  StepLoop(std::unique_ptr<Backend> backend, std::unique_ptr<Speculation> speculation,
           const JobContext& context, RequestQueue& queue, SharedStatistics& statistics);

  /// Returns once the queue has been stopped or the device has failed, and every request has ended.
  void run();

 private:
  void run_steps();
  bool take_requests(bool wait);
  void record_statistics();

  RequestQueue& queue_;
  SharedStatistics& statistics_;
  std::unique_ptr<Backend> backend_;
  Scheduler scheduler_;
  GrammarQueue grammars_;
  RequestQueue::Channels arrivals_;  // taken from the queue, and not yet all passed on
};

}  // namespace cria
