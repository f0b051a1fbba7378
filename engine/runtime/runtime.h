#pragma once

#include <memory>
#include <optional>

#include "cria/embedding.h"
#include "cria/info.h"
#include "cria/options.h"
#include "cria/tokenizer.h"
#include "engine/base/thread.h"
#include "engine/grammar/store.h"
#include "engine/request/infill.h"
#include "engine/request/job.h"
#include "engine/runtime/exit_hook.h"
#include "engine/runtime/request_queue.h"
#include "engine/runtime/step_loop.h"

namespace cria {

/// What is behind `Engine`: a thread that owns the device and runs the `StepLoop`.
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
  /// Only if `is_at_home`.
  ~Runtime();

  [[nodiscard]] Job prepare(const Request& request) const;
  [[nodiscard]] Job prepare_embedding(const EmbeddingRequest& request) const;
  [[nodiscard]] RenderedChat render_chat(const Request& request) const;
  std::shared_ptr<Channel> submit(Job job, WhenFull when_full) {
    return queue_->push(std::move(job), when_full);
  }
  std::shared_ptr<Channel> submit_within(Job& job, std::chrono::milliseconds timeout) {
    return queue_->push_within(job, timeout);
  }

  [[nodiscard]] const Tokenizer& tokenizer() const { return tokenizer_; }
  [[nodiscard]] const ModelInfo& info() const { return info_; }
  [[nodiscard]] Statistics statistics() const;
  [[nodiscard]] Status status() const;
  /// False in a child of `fork`, which lacks the threads.
  [[nodiscard]] bool is_at_home() const { return home_.is_current(); }

 private:
  [[nodiscard]] JobContext context() const;
  void stop();

  HomeProcess home_;
  Tokenizer tokenizer_;
  GenerationConfig generation_;
  std::optional<EmbeddingConfig> embedding_;
  Capacity capacity_;
  bool has_prefix_cache_;
  ModelInfo info_;
  std::string_view overflow_advice_;
  std::optional<InfillMarkers> infill_;
  std::shared_ptr<RequestQueue> queue_;
  std::unique_ptr<grammar::Store> grammars_;
  SharedStatistics statistics_;
  std::optional<Thread> thread_;
  std::optional<ExitHook> exit_hook_;
};

}  // namespace cria
