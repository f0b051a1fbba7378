#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "cria/info.h"
#include "cria/options.h"
#include "cria/tokenizer.h"
#include "engine/backend/backend.h"
#include "engine/request/job.h"
#include "engine/runtime/grammar_thread.h"
#include "engine/runtime/request_queue.h"

namespace cria {

class Scheduler;

/// What is behind `Engine`: a thread that owns the device and repeats schedule, run, update.
/// All device calls happen on it, so the caller's own CUDA state is never touched.
class Runtime {
 public:
  using WhenFull = RequestQueue::WhenFull;

  /// Without `chat_template`, it takes only prompts.
  Runtime(const Checkpoint& checkpoint, std::shared_ptr<const tokenizer::Tokenizer> tokenizer,
          const EngineOptions& options,
          std::shared_ptr<const chat::ChatTemplate> chat_template = nullptr);
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  ~Runtime() { stop(); }

  [[nodiscard]] Job prepare(const Request& request) const { return make_job(request, context()); }
  std::shared_ptr<Channel> submit(Job job, WhenFull when_full);

  [[nodiscard]] const Tokenizer& tokenizer() const { return tokenizer_; }
  [[nodiscard]] const ModelInfo& info() const { return info_; }
  [[nodiscard]] Statistics statistics() const;
  [[nodiscard]] Status status() const { return queue_->status(); }

 private:
  [[nodiscard]] JobContext context() const;
  void serve(Backend& backend, Scheduler& scheduler);
  bool take_requests(Scheduler& scheduler, bool wait);
  void record_statistics(const Backend& backend, const Scheduler& scheduler);
  void fail_everything(Scheduler& scheduler, const Error& error);
  void stop();

  Tokenizer tokenizer_;
  GenerationConfig generation_;
  int max_batch_;
  ModelInfo info_;
  std::shared_ptr<RequestQueue> queue_;
  RequestQueue::Channels arrivals_;  // taken from the queue, and not yet all in the scheduler
  std::optional<GrammarThread> grammars_;

  mutable std::mutex statistics_mutex_;
  Statistics statistics_;
  std::thread thread_;
};

}  // namespace cria
