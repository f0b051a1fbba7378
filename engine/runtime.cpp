#include "engine/runtime.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <future>
#include <utility>

#include "engine/decoding/request_checks.h"
#include "engine/decoding/sampling_options.h"
#include "engine/errors.h"
#include "engine/scheduler/scheduler.h"

namespace cria {
namespace {

using Clock = std::chrono::steady_clock;

void check_options(const EngineOptions& options, const ModelConfig& config) {
  constexpr ErrorCode kCode = ErrorCode::invalid_option;
  require_within("max_batch", options.max_batch, 1, 4096, kCode);
  require_within("max_context (for this model)", options.max_context, 0, config.max_context, kCode);
  require_within("kv_tokens", options.kv_tokens, 0, 1 << 28, kCode);
  require_within("max_step_tokens", options.max_step_tokens, 0, 32768, kCode);
  require_within("max_queue", options.max_queue, 1, 1 << 24, kCode);
  require_within("threads", options.threads, 0, 1024, kCode);
}

/// The back end checks the whole need, but choosing the weights' type may read them all first.
void refuse_weights_over_budget(const EngineOptions& options, const Checkpoint& checkpoint) {
  const uint64_t bytes = checkpoint.parameters() * sizeof(Bits16);
  if (options.memory_budget == 0 || bytes <= options.memory_budget) return;
  throw Error(
      ErrorCode::out_of_memory,
      fmt::format("not enough memory: memory_budget is {} bytes, and the weights alone take {}",
                  options.memory_budget, bytes));
}

LoadProgress watch_load(const EngineOptions& options, const Checkpoint& checkpoint) {
  return [&options, total = checkpoint.parameters()](int64_t loaded) {
    if (options.on_progress) options.on_progress(loaded * sizeof(Bits16), total * sizeof(Bits16));
    if (options.stop_token.stop_requested())
      throw Error(ErrorCode::cancelled, "the load was cancelled");
  };
}

BackendOptions backend_options(const EngineOptions& options, const Checkpoint& checkpoint,
                               const tokenizer::Tokenizer& tokenizer) {
  const LoadProgress progress = watch_load(options, checkpoint);
  BackendOptions backend{.dtype = choose_dtype(checkpoint, options.dtype, progress),
                         .max_batch = options.max_batch,
                         .max_context = options.max_context,
                         .kv_tokens = options.kv_tokens,
                         .memory_budget = options.memory_budget,
                         .max_step_tokens = options.max_step_tokens,
                         .threads = options.threads,
                         .reproducible = options.reproducible,
                         .token_limit = std::min(tokenizer.size(), checkpoint.config.vocab_size),
                         .progress = progress};
  for (int token = 0; token < backend.token_limit; ++token) {
    if (!tokenizer.contains(token)) backend.missing_tokens.push_back(token);
  }
  return backend;
}

void log_choices(const EngineOptions& options, const ModelConfig& config, const ModelInfo& info,
                 const std::string& why_not_cuda) {
  if (options.device == "auto") {
    options.on_log(fmt::format("using {} ({}){}{}", info.device, info.device_name,
                               why_not_cuda.empty() ? "" : "; no GPU: ", why_not_cuda));
  }
  const int wanted = options.max_context > 0 ? options.max_context : config.max_context;
  if (info.max_context < wanted) {
    options.on_log(fmt::format("the context is {} tokens, not {}, to fit the cache; see kv_tokens",
                               info.max_context, wanted));
  }
}

void count_step(const Step& step, double seconds, Statistics& statistics) {
  ++statistics.steps;
  statistics.step_seconds += seconds;
  if (step.tokens.size() != step.sequences.size()) return;
  ++statistics.decode_steps;
  statistics.decode_tokens += std::ssize(step.tokens);
  statistics.decode_seconds += seconds;
}

void keep_inspections(Backend& backend, const Batch& batch) {
  for (size_t row = 0; row < batch.owners.size(); ++row) {
    const Sequence& owner = *batch.owners[row];
    if (owner.job.inspect && !owner.finished && batch.step.rows[row].chooses()) {
      owner.channel->inspection = backend.inspect(static_cast<int>(row));
    }
  }
}

}  // namespace

Runtime::Runtime(const Checkpoint& checkpoint,
                 std::shared_ptr<const tokenizer::Tokenizer> tokenizer,
                 const EngineOptions& options,
                 std::shared_ptr<const chat::ChatTemplate> chat_template)
    : tokenizer_(std::move(tokenizer), std::move(chat_template)),
      generation_(checkpoint.generation),
      max_queue_(options.max_queue) {
  check_options(options, checkpoint.config);
  refuse_weights_over_budget(options, checkpoint);
  check_defaults(generation_.sampling);
  const BackendOptions settings = backend_options(options, checkpoint, *tokenizer_.implementation_);

  std::string why_not_cuda;
  std::promise<void> promise;
  std::future<void> loaded = promise.get_future();
  // The constructor's locals are the thread's to use only until it keeps the promise.
  thread_ = std::thread([&, ready = std::move(promise)]() mutable {
    std::unique_ptr<Backend> backend;
    std::unique_ptr<Scheduler> scheduler;
    try {
      backend = open_backend(options.device, checkpoint, settings, why_not_cuda);
      describe(checkpoint, settings.dtype, backend->info());
      scheduler =
          std::make_unique<Scheduler>(backend->info().capacity, context(), options.prefix_cache);
      record_statistics(*backend, *scheduler);
    } catch (...) {
      return ready.set_exception(std::current_exception());
    }
    ready.set_value();
    try {
      serve(*backend, *scheduler);
    } catch (const std::exception&) {
      fail_everything(*scheduler, current_error());
    }
  });

  try {
    loaded.get();
    if (options.on_log) log_choices(options, checkpoint.config, info_, why_not_cuda);
  } catch (...) {
    stop();
    throw;
  }
}

void Runtime::serve(Backend& backend, Scheduler& scheduler) {
  std::array<Batch, Backend::kMaxStepsInFlight> batches;
  StepResult result;
  int64_t launched = 0;
  int64_t collected = 0;
  bool idle = true;
  Clock::time_point step_start;
  while (read_mail(scheduler, idle)) {
    Batch& next = batches[launched % batches.size()];
    if (launched == collected) step_start = Clock::now();
    const bool scheduled = scheduler.schedule(next);
    if (scheduled) {
      backend.launch(next.step);
      ++launched;
    }
    // Leaving the newest step running hides the host's work behind the device's.
    const int left_running = scheduled && next.step.overlaps && backend.info().asynchronous ? 1 : 0;
    idle = launched == collected;
    if (idle) {
      const std::scoped_lock lock(statistics_mutex_);
      record_statistics(backend, scheduler);
    }
    while (launched - collected > left_running) {
      Batch& batch = batches[collected++ % batches.size()];
      backend.collect(result);
      if (!batch.step.overlaps) keep_inspections(backend, batch);
      // Under the lock, so that a caller who has seen a result finds it in the statistics.
      const std::scoped_lock lock(statistics_mutex_);
      scheduler.update(batch, result);
      const Clock::time_point start = std::exchange(step_start, Clock::now());
      count_step(batch.step, std::chrono::duration<double>(step_start - start).count(),
                 statistics_);
      record_statistics(backend, scheduler);
    }
  }
  scheduler.cancel_all();
}

/// Takes in new requests and cancellations. Returns false when the engine is being destroyed.
bool Runtime::read_mail(Scheduler& scheduler, bool wait) {
  Mailbox& mailbox = *mailbox_;
  std::unique_lock lock(mailbox.mutex);
  mailbox.has_work.wait(lock, [&] {
    return !wait || !mailbox.arrivals.empty() || mailbox.has_cancellation || mailbox.stopping;
  });
  arrivals_.swap(mailbox.arrivals);
  const bool has_cancellation = std::exchange(mailbox.has_cancellation, false);
  const bool stopping = mailbox.stopping;
  lock.unlock();

  for (const std::shared_ptr<Channel>& channel : arrivals_) scheduler.add(channel);
  arrivals_.clear();
  if (has_cancellation) {
    const std::scoped_lock statistics_lock(statistics_mutex_);
    scheduler.drop_abandoned();
    scheduler.report(statistics_);
  }
  return !stopping;
}

void Runtime::fail_everything(Scheduler& scheduler, const Error& error) {
  std::vector<std::shared_ptr<Channel>> unread;
  {
    const std::scoped_lock lock(mailbox_->mutex);
    mailbox_->failure = error;
    mailbox_->has_room.notify_all();
    unread.swap(mailbox_->arrivals);
  }
  scheduler.fail_all(error);
  for (const std::shared_ptr<Channel>& channel : arrivals_) channel->fail(error);
  for (const std::shared_ptr<Channel>& channel : unread) channel->fail(error);
}

std::shared_ptr<Channel> Runtime::submit(Job job, WhenFull when_full) {
  auto channel = std::make_shared<Channel>(std::move(job), mailbox_);
  Mailbox& mailbox = *mailbox_;
  std::unique_lock lock(mailbox.mutex);
  const auto can_answer = [&] { return mailbox.failure || mailbox.unfinished < max_queue_; };
  if (when_full == WhenFull::refuse && !can_answer()) {
    throw Error(ErrorCode::queue_full,
                fmt::format("the queue is full: {} requests are unfinished", max_queue_));
  }
  mailbox.has_room.wait(lock, can_answer);
  if (mailbox.failure) throw Error(*mailbox.failure);
  mailbox.arrivals.push_back(channel);
  ++mailbox.unfinished;
  mailbox.has_work.notify_one();
  return channel;
}

void Runtime::stop() {
  {
    const std::scoped_lock lock(mailbox_->mutex);
    mailbox_->stopping = true;
    mailbox_->has_work.notify_one();
  }
  thread_.join();
}

JobContext Runtime::context() const {
  return {*tokenizer_.implementation_, generation_, info_.vocab_size, info_.max_context,
          tokenizer_.chat_template_.get()};
}

void Runtime::describe(const Checkpoint& checkpoint, Dtype dtype, const BackendInfo& backend) {
  info_ = {.architecture = checkpoint.config.architecture,
           .parameters = checkpoint.parameters(),
           .layers = checkpoint.config.layers,
           .vocab_size = checkpoint.config.vocab_size,
           .eos_tokens = generation_.eos_tokens,
           .device = backend.device,
           .device_name = backend.device_name,
           .dtype = name_of(dtype),
           .max_context = backend.capacity.context,
           .kv_tokens = backend.capacity.pages * kPageTokens,
           .weight_bytes = backend.capacity.weight_bytes,
           .cache_bytes = backend.capacity.cache_bytes,
           .working_bytes = backend.capacity.working_bytes};
}

void Runtime::record_statistics(const Backend& backend, const Scheduler& scheduler) {
  const DeviceCounts counts = backend.counts();
  statistics_.graph_launches = counts.graph_launches;
  statistics_.bytes_to_host = counts.bytes_to_host;
  statistics_.device_allocations = counts.allocations;
  scheduler.report(statistics_);
}

Statistics Runtime::statistics() const {
  const std::scoped_lock lock(statistics_mutex_);
  return statistics_;
}

}  // namespace cria
