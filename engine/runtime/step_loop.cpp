#include "engine/runtime/step_loop.h"

#include <array>
#include <chrono>
#include <utility>

#include "engine/base/errors.h"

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
    if (!owner.sequence->job().inspect || !owner.still_counts() || row < owner.first_row) continue;
    if (batch.step.rows[row].chooses()) owner.sequence->channel().inspection = backend.inspect(row);
  }
}

}  // namespace

StepLoop::StepLoop(std::unique_ptr<Backend> backend, std::unique_ptr<Speculation> speculation,
                   const JobContext& context, RequestQueue& queue, SharedStatistics& statistics)
    : queue_(queue),
      statistics_(statistics),
      backend_(std::move(backend)),
      scheduler_(context, std::move(speculation), {.on_written = [&queue] { queue.wake(); }}),
      grammars_(*context.grammars, scheduler_, [&queue] { queue.wake(); }) {
  record_statistics();
}

void StepLoop::run() {
  try {
    run_steps();
    grammars_.flush();
    scheduler_.cancel_all();
  } catch (const std::exception&) {
    const Error error = current_error();
    queue_.fail(error);
    for (const std::shared_ptr<Channel>& channel : arrivals_) channel->fail(error);
    grammars_.flush();
    scheduler_.fail_all(error);
  }
}

void StepLoop::run_steps() {
  std::array<Batch, Backend::kMaxStepsInFlight> batches;
  StepResult result;
  int64_t launched = 0;
  int64_t collected = 0;
  bool idle = true;
  Clock::time_point step_start;
  const auto collect_oldest = [&] {
    Batch& batch = batches[collected++ % batches.size()];
    backend_->collect(result);
    if (!batch.step.overlaps) keep_inspections(*backend_, batch);
    // Under the lock, so that a caller who has seen a result finds it in the statistics.
    const std::scoped_lock lock(statistics_.mutex);
    scheduler_.update(batch, result);
    const Clock::time_point start = std::exchange(step_start, Clock::now());
    count_step(batch.step, std::chrono::duration<double>(step_start - start).count(),
               statistics_.value);
    record_statistics();
  };

  while (take_requests(idle)) {
    Batch& next = batches[launched % batches.size()];
    const bool previous_is_running = launched > collected;
    if (!previous_is_running) step_start = Clock::now();
    const bool scheduled = scheduler_.schedule(next);
    if (scheduled) {
      backend_->launch(next.step);
      ++launched;
    }
    // From here on, the host's work is hidden behind the new step's forward pass.
    if (previous_is_running) collect_oldest();
    if (next.step.mask_count > 0) {
      scheduler_.write_masks(next);
      backend_->sample_masked(next.step);
    }
    if (scheduled && !(next.step.overlaps && backend_->info().asynchronous)) collect_oldest();

    idle = !scheduled && !previous_is_running;
    if (idle) {
      const std::scoped_lock lock(statistics_.mutex);
      record_statistics();
    }
  }
}

/// Takes in new requests and cancellations. Returns false when the engine is being destroyed.
bool StepLoop::take_requests(bool wait) {
  const RequestQueue::Events events = queue_.take(arrivals_, wait);
  for (const std::shared_ptr<Channel>& channel : arrivals_) grammars_.add(channel);
  arrivals_.clear();
  if (events.cancellation) {
    const std::scoped_lock lock(statistics_.mutex);
    grammars_.drop_abandoned();
    scheduler_.drop_abandoned();
    record_statistics();
  }
  if (!events.stop) grammars_.advance();
  return !events.stop;
}

/// The statistics' lock must be held, once other threads can read them.
void StepLoop::record_statistics() {
  Statistics& statistics = statistics_.value;
  const DeviceCounts counts = backend_->counts();
  statistics.graph_launches = counts.graph_launches;
  statistics.bytes_to_host = counts.bytes_to_host;
  statistics.device_allocations = counts.allocations;
  scheduler_.report(statistics);
  statistics.waiting_sequences += grammars_.waiting_sequences();
}

}  // namespace cria
