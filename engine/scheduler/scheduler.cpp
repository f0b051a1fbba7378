#include "engine/scheduler/scheduler.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <ranges>
#include <utility>

#include "engine/base/errors.h"
#include "engine/scheduler/beam_sequence.h"
#include "engine/scheduler/prefetch.h"
#include "engine/scheduler/sampled_sequence.h"

namespace cria {
namespace {

/// Chooses the job's decoding strategy.
std::vector<SequencePtr> make_sequences(const std::shared_ptr<Channel>& channel,
                                        SequenceResources& resources) {
  const Job& job = channel->job();
  if (job.beams) return {make_beam_sequence(channel, resources)};
  std::vector<SequencePtr> sequences(job.choices);
  for (int choice = 0; choice < job.choices; ++choice) {
    sequences[choice] = std::make_shared<SampledSequence>(channel, choice, resources);
  }
  return sequences;
}

bool is_compiling(const Job& job) {
  return job.grammar && job.matcher.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
}

bool is_finished(const SequencePtr& sequence) { return sequence->finished(); }

/// A large batch's sequences do not fit the processor's cache, so a loop over them would wait for
/// each. This fetches one some way ahead of `items[index]`, and what a nearer one points to.
template <class Item, class Projection = std::identity>
void prefetch_ahead(const std::vector<Item>& items, size_t index, Projection sequence_of = {}) {
  constexpr size_t kDistance = 6;
  if (index + kDistance >= items.size()) return;
  prefetch(std::invoke(sequence_of, items[index + kDistance]).get(), sizeof(SampledSequence));
  std::invoke(sequence_of, items[index + kDistance / 2])->prefetch_members();
}

}  // namespace

Scheduler::Scheduler(const Capacity& capacity, const JobContext& context, bool prefix_cache,
                     std::unique_ptr<Speculation> speculation)
    : capacity_(capacity),
      resources_{context, prefix_cache, PagePool(capacity.pages, capacity.spare_pages),
                 Slots(capacity.sequences), std::move(speculation)} {}

void Scheduler::add(const std::shared_ptr<Channel>& channel) {
  const bool compiling = is_compiling(channel->job());
  for (SequencePtr& sequence : make_sequences(channel, resources_)) {
    if (channel->job().max_tokens == 0 && sequence->unscored().empty()) {
      sequence->finish(FinishReason::length);
    } else if (compiling) {
      compiling_.push_back(std::move(sequence));
    } else {
      enqueue(std::move(sequence));
    }
  }
}

/// The sequence's grammar, if it has one, has compiled or failed to.
void Scheduler::enqueue(SequencePtr sequence) {
  if (sequence->channel().abandoned()) return sequence->finish(FinishReason::cancelled);
  try {
    if (sequence->job().grammar) sequence->constrain();
  } catch (const std::exception&) {
    return sequence->fail(current_error());
  }
  waiting_.push_back(std::move(sequence));
}

void Scheduler::enqueue_compiled() {
  for (; !compiling_.empty() && !is_compiling(compiling_.front()->job()); compiling_.pop_front()) {
    enqueue(std::move(compiling_.front()));
  }
}

bool Scheduler::schedule(Batch& batch) {
  batch.step.clear();
  batch.owners.clear();
  enqueue_compiled();
  const Speculation::Drafts drafts = make_drafts();
  batch.step.overlaps = !drafts.wanted;

  const int64_t earlier_preemptions = resources_.totals.preemptions;
  // Tokens and rows that are kept for the running sequences not yet planned.
  int reserved = resources_.slots.used() + drafts.tokens;
  for (size_t index = 0; index < running_.size(); ++index) {
    prefetch_ahead(running_, index);
    Sequence& sequence = *running_[index];
    sequence.begin_step();
    const Demand demand = sequence.demand();
    reserved -= demand.reserve;
    const int end = end_that_fits(sequence, demand, batch.step, reserved);
    if (end > sequence.cached().after_step && make_room(index, end)) {
      batch.add(running_[index], end);
    }
  }
  // A sequence preempted just now may have a token in flight, which it must know to start again.
  if (resources_.totals.preemptions == earlier_preemptions && !waiting_.empty()) admit(batch);
  return !batch.step.tokens.empty();
}

/// A draft never costs another sequence its pages, or a waiting one its row.
Speculation::Drafts Scheduler::make_drafts() {
  if (!resources_.speculation) return {};
  int pages = 0;
  for (const SequencePtr& sequence : running_) {
    pages += sequence->missing_pages(sequence->inputs() + sequence->longest_draft());
  }
  if (pages > resources_.pool.free_pages()) return {};

  Speculation& speculation = *resources_.speculation;
  for (const SequencePtr& sequence : running_) {
    if (const auto candidate = sequence->draft_candidate()) speculation.consider(*candidate);
  }
  const Slots& slots = resources_.slots;
  const int admissible = static_cast<int>(std::min<size_t>(waiting_.size(), slots.free()));
  return speculation.make_drafts(static_cast<int>(running_.size()),
                                 capacity_.logit_rows - slots.used() - admissible);
}

/// The position up to which `step` can take `sequence`, leaving `reserved` tokens and rows.
int Scheduler::end_that_fits(const Sequence& sequence, const Demand& demand, const Step& step,
                             int reserved) const {
  const int free_tokens = capacity_.step_tokens - static_cast<int>(step.tokens.size()) - reserved;
  const int free_rows = capacity_.logit_rows - static_cast<int>(step.rows.size()) - reserved;
  const int start = sequence.cached().after_step;
  if (free_rows <= 0) return start;
  const int end = std::min(demand.end, start + free_tokens / demand.tokens_per_position);
  // From the first unscored position on, every token takes a row.
  const UnscoredPositions& unscored = sequence.unscored();
  return unscored.empty() ? end : std::min(end, unscored.first + free_rows);
}

/// Preempts the youngest until `running_[index]` has pages up to `end`; false if it went itself.
bool Scheduler::make_room(size_t index, int end) {
  const Sequence& sequence = *running_[index];
  while (sequence.missing_pages(end) > resources_.pool.free_pages()) {
    running_.back()->preempt();
    waiting_.push_front(std::move(running_.back()));
    running_.pop_back();
    ++resources_.totals.preemptions;
    if (index == running_.size()) return false;
  }
  return true;
}

/// Starts waiting sequences, in order, until one does not fit.
void Scheduler::admit(Batch& batch) {
  // For the tokens that running sequences have ready beyond this step.
  int reserved_pages = 0;
  for (const SequencePtr& sequence : running_) {
    reserved_pages += sequence->missing_pages(sequence->inputs());
  }
  for (; !waiting_.empty(); waiting_.pop_front()) {
    Sequence& sequence = *waiting_.front();
    // The token that it had in flight when it was preempted may have been its last.
    if (sequence.finished()) continue;
    const auto end = [&] { return end_that_fits(sequence, sequence.demand(), batch.step, 0); };
    if (sequence.job().width() > resources_.slots.free() || end() <= 0) return;
    if (!sequence.start(sibling_to_fork(sequence), reserved_pages, batch.step)) return;
    running_.push_back(waiting_.front());
    batch.add(running_.back(), end());
    reserved_pages += sequence.missing_pages(sequence.inputs());
  }
}

/// Another choice of the same request, whose pages of the prompt a new sequence can share. One that
/// computed them in an earlier step is preferred, since even its part-filled page can be copied.
const Sequence* Scheduler::sibling_to_fork(const Sequence& sequence) const {
  if (sequence.phase() != Phase::waiting || !sequence.unscored().empty()) return nullptr;
  const Sequence* found = nullptr;
  for (const SequencePtr& other : std::views::reverse(running_)) {
    if (&other->channel() != &sequence.channel()) break;
    if (other->cached().before_step >= sequence.prompt_length() - 1) return other.get();
    if (other->cached().after_step >= sequence.prompt_length() - 1) found = other.get();
  }
  return found;
}

void Scheduler::write_masks(Batch& batch) {
  const size_t words = mask_words(resources_.context.vocab_size);
  batch.step.masks.resize(batch.step.mask_count * words);
  bool failed = false;
  for (const Batch::Owner& owner : batch.owners) {
    Sequence& sequence = *owner.sequence;
    if (owner.first_mask == kNone || sequence.finished()) continue;
    try {
      sequence.write_masks(std::span(batch.step.masks).subspan(owner.first_mask * words), words);
    } catch (const std::exception&) {
      sequence.channel().fail(current_error());
      failed = true;
    }
  }
  if (failed) drop_abandoned();
}

void Scheduler::update(Batch& batch, const StepResult& result) {
  bool failed = false;
  for (size_t index = 0; index < batch.owners.size(); ++index) {
    prefetch_ahead(batch.owners, index, &Batch::Owner::sequence);
    const Batch::Owner& owner = batch.owners[index];
    for (int row = owner.first_row; row < owner.end_row && owner.still_counts(); ++row) {
      const Outcome outcome = owner.sequence->read(batch.step.rows[row], result, row);
      failed |= outcome == Outcome::failed;
      // If it was preempted while the row was in flight, it is in the queue already.
      if (outcome == Outcome::requeue && std::erase(running_, owner.sequence) > 0) {
        waiting_.push_front(owner.sequence);
      }
    }
  }
  batch.owners.clear();
  std::erase_if(running_, is_finished);
  if (failed) drop_abandoned();
}

/// `visit` may finish the sequence.
template <class Visit>
void Scheduler::for_each_unfinished(const Visit& visit) {
  const auto visit_all = [&](auto& sequences) {
    for (const SequencePtr& sequence : sequences) {
      if (!sequence->finished()) visit(*sequence);
    }
    std::erase_if(sequences, is_finished);
  };
  visit_all(running_);
  visit_all(waiting_);
  visit_all(compiling_);
}

void Scheduler::drop_abandoned() {
  for_each_unfinished([](Sequence& sequence) {
    if (sequence.channel().abandoned()) sequence.finish(FinishReason::cancelled);
  });
}

void Scheduler::cancel_all() {
  for_each_unfinished([](Sequence& sequence) { sequence.finish(FinishReason::cancelled); });
}

void Scheduler::fail_all(const Error& error) {
  for_each_unfinished([&](Sequence& sequence) { sequence.fail(error); });
}

void Scheduler::report(Statistics& statistics) const {
  const Statistics& totals = resources_.totals;
  statistics.prompt_tokens = totals.prompt_tokens;
  statistics.cached_tokens = totals.cached_tokens;
  statistics.generated_tokens = totals.generated_tokens;
  statistics.preemptions = totals.preemptions;
  statistics.drafted_tokens = totals.drafted_tokens;
  statistics.accepted_tokens = totals.accepted_tokens;
  statistics.running_sequences = std::ssize(running_);
  statistics.waiting_sequences = std::ssize(waiting_) + std::ssize(compiling_);
  statistics.kv_tokens_in_use = int64_t{resources_.pool.used_pages()} * kPageTokens;
}

}  // namespace cria
