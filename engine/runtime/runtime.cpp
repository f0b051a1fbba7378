#include "engine/runtime/runtime.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <future>
#include <utility>

#include "engine/base/errors.h"
#include "engine/runtime/device_setup.h"
#include "engine/scheduler/scheduler.h"

namespace cria {
namespace {

using Clock = std::chrono::steady_clock;

void count_step(const Step& step, double seconds, Statistics& statistics) {
  ++statistics.steps;
  statistics.step_seconds += seconds;
  if (step.tokens.size() != step.sequences.size()) return;
  ++statistics.decode_steps;
  statistics.decode_tokens += std::ssize(step.tokens);
  statistics.decode_seconds += seconds;
}

/// Copies to the host the logits that `Engine::explain` has asked for.
void keep_inspections(Backend& backend, const Batch& batch) {
  for (const Batch::Owner& owner : batch.owners) {
    const int row = owner.end_row - 1;
    if (owner.sequence->job().inspect && owner.still_counts() && batch.step.rows[row].chooses()) {
      owner.sequence->channel().inspection = backend.inspect(row);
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
      max_batch_(options.max_batch),
      queue_(std::make_shared<RequestQueue>(options.max_queue)) {
  std::vector<std::string> notices;
  std::promise<void> promise;
  std::future<void> loaded = promise.get_future();
  // The thread may use the constructor's arguments and locals only until it sets `ready`.
  thread_ = std::thread([&, ready = std::move(promise)]() mutable {
    std::unique_ptr<Backend> backend;
    std::unique_ptr<Scheduler> scheduler;
    try {
      DeviceSetup setup = set_up_device(checkpoint, *tokenizer_.implementation_, options);
      backend = std::move(setup.backend);
      info_ = std::move(setup.info);
      notices = std::move(setup.notices);
      grammars_.emplace(*tokenizer_.implementation_, info_.vocab_size, queue_);
      scheduler = std::make_unique<Scheduler>(backend->info().capacity, context(),
                                              options.prefix_cache, std::move(setup.speculation));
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
    if (options.on_log) std::ranges::for_each(notices, options.on_log);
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
  const auto collect_oldest = [&] {
    Batch& batch = batches[collected++ % batches.size()];
    backend.collect(result);
    if (!batch.step.overlaps) keep_inspections(backend, batch);
    // Under the lock, so that a caller who has seen a result finds it in the statistics.
    const std::scoped_lock lock(statistics_mutex_);
    scheduler.update(batch, result);
    const Clock::time_point start = std::exchange(step_start, Clock::now());
    count_step(batch.step, std::chrono::duration<double>(step_start - start).count(), statistics_);
    record_statistics(backend, scheduler);
  };

  while (take_requests(scheduler, idle)) {
    Batch& next = batches[launched % batches.size()];
    const bool previous_is_running = launched > collected;
    if (!previous_is_running) step_start = Clock::now();
    const bool scheduled = scheduler.schedule(next);
    if (scheduled) {
      backend.launch(next.step);
      ++launched;
    }
    // From here on, the host's work is hidden behind the new step's forward pass.
    if (previous_is_running) collect_oldest();
    if (next.step.mask_count > 0) {
      scheduler.write_masks(next);
      backend.sample_masked(next.step);
    }
    if (scheduled && !(next.step.overlaps && backend.info().asynchronous)) collect_oldest();

    idle = !scheduled && !previous_is_running;
    if (idle) {
      const std::scoped_lock lock(statistics_mutex_);
      record_statistics(backend, scheduler);
    }
  }
  scheduler.cancel_all();
}

/// Takes in new requests and cancellations. Returns false when the engine is being destroyed.
bool Runtime::take_requests(Scheduler& scheduler, bool wait) {
  const RequestQueue::Events events = queue_->take(arrivals_, wait);
  for (const std::shared_ptr<Channel>& channel : arrivals_) scheduler.add(channel);
  arrivals_.clear();
  if (events.cancellation) {
    const std::scoped_lock lock(statistics_mutex_);
    scheduler.drop_abandoned();
    scheduler.report(statistics_);
  }
  return !events.stop;
}

void Runtime::fail_everything(Scheduler& scheduler, const Error& error) {
  queue_->fail(error);
  scheduler.fail_all(error);
  for (const std::shared_ptr<Channel>& channel : arrivals_) channel->fail(error);
}

std::shared_ptr<Channel> Runtime::submit(Job job, WhenFull when_full) {
  // The scheduler expects grammars to compile in the order in which their requests are queued.
  const auto open = [&] {
    return job.grammar ? grammars_->open_channel(std::move(job))
                       : std::make_shared<Channel>(std::move(job), queue_);
  };
  return queue_->push(open, when_full);
}

void Runtime::stop() {
  queue_->stop();
  thread_.join();
}

JobContext Runtime::context() const {
  return {*tokenizer_.implementation_,
          generation_,
          info_.vocab_size,
          info_.max_context,
          tokenizer_.chat_template_.get(),
          max_batch_,
          info_.kv_tokens / kPageTokens};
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
