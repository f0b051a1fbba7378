#include "engine/scheduler/scheduler.h"

#include <algorithm>
#include <chrono>
#include <numeric>
#include <ranges>
#include <utility>

#include "engine/base/errors.h"
#include "engine/scheduler/prefetch.h"

namespace cria {
namespace {

bool is_compiling(const Job& job) {
  return job.grammar && job.matcher.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
}

}  // namespace

Scheduler::Scheduler(const Capacity& capacity, const JobContext& context, bool prefix_cache,
                     std::unique_ptr<Speculation> speculation)
    : capacity_(capacity),
      context_(context),
      prefix_cache_(prefix_cache),
      pool_(capacity.pages, capacity.spare_pages),
      free_slots_(capacity.sequences),
      free_width_(capacity.sequences),
      speculation_(std::move(speculation)) {
  std::iota(free_slots_.rbegin(), free_slots_.rend(), 0);
}

void Scheduler::add(const std::shared_ptr<Channel>& channel) {
  const Job& job = channel->job();
  const bool compiling = is_compiling(job);
  for (int choice = 0; choice < (job.beams ? 1 : job.choices); ++choice) {
    auto sequence = std::make_shared<Sequence>(channel, choice, context_, pool_);
    if (job.max_tokens == 0 && !sequence->is_scoring()) {
      finish(*sequence, FinishReason::length);
    } else if (compiling) {
      compiling_.push_back(std::move(sequence));
    } else {
      enqueue(std::move(sequence));
    }
  }
}

/// Its grammar, if it has one, is compiled or has failed to.
void Scheduler::enqueue(SequencePtr sequence) {
  const Job& job = sequence->job;
  if (sequence->channel->abandoned()) return finish(*sequence, FinishReason::cancelled);
  try {
    if (job.grammar && job.beams) sequence->beams->search.beams().front().constraint.emplace(job);
    if (job.grammar && !job.beams) sequence->constraint = std::make_unique<Constraint>(job);
  } catch (const std::exception&) {
    return sequence->channel->fail(current_error());
  }
  waiting_.push_back(std::move(sequence));
}

void Scheduler::take_compiled() {
  for (; !compiling_.empty() && !is_compiling(compiling_.front()->job); compiling_.pop_front()) {
    enqueue(std::move(compiling_.front()));
  }
}

bool Scheduler::schedule(Batch& batch) {
  batch.step.clear();
  batch.owners.clear();
  take_compiled();
  int kept = capacity_.sequences - free_width_;
  if (speculation_ && draft(kept)) batch.step.overlaps = false;

  const int64_t earlier_preemptions = totals_.preemptions;
  for (size_t index = 0; index < running_.size(); ++index) {
    prefetch_ahead(running_, index);
    Sequence& sequence = *running_[index];
    sequence.cached_before_step = sequence.cached;
    kept -= sequence.claim();
    const int positions = positions_that_fit(sequence, batch.step, kept);
    if (positions > 0 && make_room(index, positions)) {
      batch.append(running_[index], positions, prefix_cache_);
    }
  }
  // A sequence preempted just now may have a token in flight, which it must know to start again.
  if (totals_.preemptions == earlier_preemptions && !waiting_.empty()) admit(batch);
  return !batch.step.tokens.empty();
}

void Scheduler::write_masks(Batch& batch) {
  if (batch.write_masks(context_.vocab_size)) drop_abandoned();
}

/// Adds the drafts' tokens to `claimed`. Returns whether the step must not overlap.
bool Scheduler::draft(int& claimed) {
  int pages = 0;
  for (const SequencePtr& sequence : running_) {
    pages += sequence->shortfall(sequence->inputs() + (sequence->beams ? 0 : kMaxDraftTokens));
  }
  // A guess never costs another sequence its pages, or a waiting one its row.
  if (pages > pool_.free_pages()) return false;
  const int unstarted = static_cast<int>(std::min<size_t>(waiting_.size(), free_width_));
  const bool waits = speculation_->draft(running_, capacity_.logit_rows - claimed - unstarted);
  for (const SequencePtr& sequence : running_) claimed += static_cast<int>(sequence->draft.size());
  return waits;
}

/// How far `sequence` can go in this step, leaving `kept` tokens and rows for others.
int Scheduler::positions_that_fit(const Sequence& sequence, const Step& step, int kept) const {
  const int free_tokens = capacity_.step_tokens - static_cast<int>(step.tokens.size()) - kept;
  const int free_rows = capacity_.logit_rows - static_cast<int>(step.rows.size()) - kept;
  int end = std::min(sequence.inputs(), sequence.cached + free_tokens / sequence.lanes());
  // From the first position still to be scored, every token takes a row.
  if (sequence.is_scoring()) end = std::min(end, sequence.next_scored + free_rows);
  // Beams copy the prompt's last page, which an earlier step must have filled.
  if (sequence.beams && !sequence.has_branched()) end = std::min(end, sequence.prompt_length());
  return free_rows > 0 ? end - sequence.cached : 0;
}

/// Preempts the youngest until `running_[index]` has pages; false if it had to go itself.
bool Scheduler::make_room(size_t index, int positions) {
  const Sequence& sequence = *running_[index];
  while (sequence.shortfall(sequence.cached + positions) > pool_.free_pages()) {
    release(*running_.back());
    waiting_.push_front(std::move(running_.back()));
    running_.pop_back();
    ++totals_.preemptions;
    if (index == running_.size()) return false;
  }
  return true;
}

void Scheduler::admit(Batch& batch) {
  // What the running sequences have ready but could not fit into this step.
  int reserved_pages = 0;
  for (const SequencePtr& sequence : running_) {
    reserved_pages += sequence->shortfall(sequence->inputs());
  }
  for (; !waiting_.empty(); waiting_.pop_front()) {
    const SequencePtr& sequence = waiting_.front();
    // The token that it had in flight when it was preempted may have been its last.
    if (sequence->finished) continue;
    if (sequence->job.width() > free_width_) return;
    if (positions_that_fit(*sequence, batch.step, 0) <= 0) return;
    if (!start(*sequence, reserved_pages, batch.step)) return;
    running_.push_back(sequence);
    batch.append(sequence, positions_that_fit(*sequence, batch.step, 0), prefix_cache_);
    reserved_pages += sequence->shortfall(sequence->inputs());
  }
}

/// Gives a sequence a slot and what is already computed of it. False if the rest has no room, for
/// then it would soon be preempted.
bool Scheduler::start(Sequence& sequence, int reserved_pages, Step& step) {
  // It runs its last token itself, to get logits, and all of a prompt that it has to score.
  const int own_end = sequence.beams ? sequence.prompt_length() : sequence.inputs();
  const int reusable = sequence.is_scoring() ? sequence.next_scored : own_end - 1;
  const Sequence* sibling = sibling_to_fork(sequence);
  int cached = 0;
  if (sibling == nullptr && prefix_cache_ && !sequence.isolated) {
    cached =
        sequence.pages.adopt_listed(reusable, sequence.job.cache_salt, sequence.token_reader());
  }
  const int forked_pages = sibling != nullptr ? reusable / kPageTokens : 0;
  if (sequence.shortfall(sequence.inputs()) - forked_pages + reserved_pages > pool_.free_pages()) {
    sequence.pages.clear();
    return false;
  }
  if (sibling != nullptr) {
    // Pages are copied before a step runs, so only what an earlier step filled can be.
    cached = sibling->cached_before_step >= reusable ? reusable : forked_pages * kPageTokens;
    if (const auto copy = sequence.pages.fork(sibling->pages, cached)) step.copies.push_back(*copy);
  }

  sequence.cached = cached;
  sequence.borrows = cached > 0;
  sequence.slot = free_slots_.back();
  free_slots_.pop_back();
  free_width_ -= sequence.job.width();
  if (!std::exchange(sequence.started, true) && sequence.choice == 0) {
    sequence.channel->set_cached_tokens(cached);
    totals_.prompt_tokens += sequence.prompt_length();
    totals_.cached_tokens += cached;
  }
  return true;
}

/// Another choice of the same request, whose prompt a new sequence can take over.
const Sequence* Scheduler::sibling_to_fork(const Sequence& sequence) const {
  if (sequence.started || sequence.is_scoring()) return nullptr;
  const Sequence* found = nullptr;
  for (const SequencePtr& other : std::views::reverse(running_)) {
    if (other->channel != sequence.channel) break;
    if (other->cached_before_step >= sequence.prompt_length() - 1) return other.get();
    if (other->cached >= sequence.prompt_length() - 1) found = other.get();
  }
  return found;
}

void Scheduler::report(Statistics& statistics) const {
  statistics.prompt_tokens = totals_.prompt_tokens;
  statistics.cached_tokens = totals_.cached_tokens;
  statistics.generated_tokens = totals_.generated_tokens;
  statistics.preemptions = totals_.preemptions;
  statistics.drafted_tokens = totals_.drafted_tokens;
  statistics.accepted_tokens = totals_.accepted_tokens;
  statistics.running_sequences = std::ssize(running_);
  statistics.waiting_sequences = std::ssize(waiting_) + std::ssize(compiling_);
  statistics.kv_tokens_in_use = int64_t{pool_.used_pages()} * kPageTokens;
}

}  // namespace cria
