#include "engine/scheduler/scheduler.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <utility>

#include "engine/scheduler/prefetch.h"
#include "engine/scheduler/sampled_sequence.h"

namespace cria {
namespace {

constexpr int kStepsBetweenTurns = 256;
constexpr int kStepsInTurn = 32;      // not counting those that compute its prompt again
constexpr int kStepsForSetback = 64;  // what it counts to lose a prompt that was not finished
constexpr int64_t kRankInTurn = INT64_MIN;

/// Whether it has no more to compute than its latest token.
bool has_caught_up(const Sequence& sequence) {
  return sequence.inputs() - sequence.cached().after_step <= 1;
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

Scheduler::Scheduler(const JobContext& context, std::unique_ptr<Speculation> speculation,
                     MaskWriter::Settings masks)
    : resources_{context, PagePool(context.capacity.pages, context.capacity.spare_pages),
                 Slots(context.capacity.sequences), std::move(speculation)},
      masks_(context.vocab_size, std::move(masks)) {}

void Scheduler::add(const std::shared_ptr<Channel>& channel, grammar::CompiledPtr compiled) {
  if (channel->abandoned()) return channel->end_choices(0, FinishReason::cancelled);
  const Job& job = channel->job();
  const bool scores_prompt = job.echo && job.prompt.size() > 1;
  if (job.only_echoes() && !scores_prompt) return channel->end_choices(0, FinishReason::length);
  waiting_.add(channel, std::move(compiled));
}

bool Scheduler::schedule(Batch& batch) {
  batch.step.clear();
  batch.owners.clear();
  batch.progress.clear();
  just_preempted_.clear();
  while (!masks_.tend()) drop_abandoned();
  tend_turn();
  const Speculation::Drafts drafts = make_drafts();
  batch.step.overlaps = !drafts.wanted;

  // Tokens and rows that are kept for the running sequences not yet planned.
  int reserved = resources_.slots.used() + drafts.tokens;
  int64_t first_waiting = waiting_.first_rank();
  bool is_held_up = false;  // by a waiting sequence that did not fit where its rank puts it
  for (size_t index = 0; index < running_.size(); ++index) {
    if (running_[index]->rank > first_waiting && !is_held_up) {
      index = admit(index, reserved, batch);
      if (index == running_.size()) return !batch.step.tokens.empty();
      first_waiting = waiting_.first_rank();
      is_held_up = first_waiting < running_[index]->rank;
    }
    prefetch_ahead(running_, index);
    Sequence& sequence = *running_[index];
    sequence.begin_step();
    const Demand demand = sequence.demand();
    reserved -= demand.reserve;
    const int end = end_that_fits(sequence, demand, batch.step, reserved);
    if (end > sequence.cached().after_step && !masks_.lacks_masks(sequence) &&
        make_room(index, end)) {
      batch.add(running_[index], end);
    }
  }
  reserved = 0;
  if (waiting_.size() > 0 && !is_held_up) admit(running_.size(), reserved, batch);
  return !batch.step.tokens.empty();
}

void Scheduler::tend_turn() {
  const int64_t set_back_by = std::exchange(set_back_by_, INT64_MAX);
  if (has_turn_) {
    Sequence& sequence = *has_turn_;
    const bool is_running = sequence.phase() == Phase::running;
    if (is_running && has_caught_up(sequence)) ++turn_steps_;
    if (!sequence.finished() && (!is_running || turn_steps_ < kStepsInTurn)) return;
    if (is_running) {
      std::erase(running_, has_turn_);
      sequence.rank = sequence.job().priority;
      insert_by_rank(has_turn_, running_);
    }
    has_turn_.reset();
    turn_steps_ = 0;
  }
  if (waiting_.size() == 0 && running_.empty()) turn_steps_ = 0;
  const int64_t best = std::min(
      {set_back_by, waiting_.first_rank(), running_.empty() ? INT64_MAX : running_.front()->rank});
  if (waiting_.last_rank() <= best) return;
  turn_steps_ += set_back_by != INT64_MAX ? kStepsForSetback : 1;
  if (turn_steps_ < kStepsBetweenTurns) return;
  has_turn_ = waiting_.take_oldest_after(best);
  has_turn_->rank = kRankInTurn;
  waiting_.put_back(has_turn_);
  turn_steps_ = 0;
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
    if (masks_.is_aside(*sequence)) continue;
    if (const auto candidate = sequence->draft_candidate()) speculation.consider(*candidate);
  }
  const Slots& slots = resources_.slots;
  const int admissible = static_cast<int>(std::min<int64_t>(waiting_.size(), slots.free()));
  return speculation.make_drafts(static_cast<int>(running_.size()),
                                 capacity().logit_rows - slots.used() - admissible);
}

/// The position up to which `step` can take `sequence`, leaving `reserved` tokens and rows.
int Scheduler::end_that_fits(const Sequence& sequence, const Demand& demand, const Step& step,
                             int reserved) const {
  int free_tokens = capacity().step_tokens - static_cast<int>(step.tokens.size()) - reserved;
  // A long prompt that has the turn leaves half of each step to more urgent ones.
  if (sequence.rank == kRankInTurn)
    free_tokens = std::min(free_tokens, std::max(capacity().step_tokens / 2, demand.reserve));
  const int free_rows = capacity().logit_rows - static_cast<int>(step.rows.size()) - reserved;
  const int start = sequence.cached().after_step;
  if (free_rows <= 0) return start;
  const int end = std::min(demand.end, start + free_tokens / demand.tokens_per_position);
  // From the first unscored position on, every token takes a row.
  const UnscoredPositions& unscored = sequence.unscored();
  return unscored.empty() ? end : std::min(end, unscored.first + free_rows);
}

/// Preempts the last until `running_[index]` has pages up to `end`; false if it went itself.
bool Scheduler::make_room(size_t index, int end) {
  const Sequence& sequence = *running_[index];
  while (sequence.missing_pages(end) > resources_.pool.free_pages()) {
    preempt_last(sequence.rank);
    if (index == running_.size()) return false;
  }
  return true;
}

/// `cause` is the rank of the sequence that needs the room.
void Scheduler::preempt_last(int64_t cause) {
  if (cause < running_.back()->rank && !has_caught_up(*running_.back()))
    set_back_by_ = std::min(set_back_by_, cause);
  running_.back()->preempt();
  just_preempted_.push_back(running_.back().get());
  waiting_.put_back(std::move(running_.back()));
  running_.pop_back();
  ++resources_.totals.preemptions;
}

/// Starts the waiting sequences that rank before `running_[index]`, in order, until one does not
/// fit. Those from `index` on are not planned yet: they keep `reserved` tokens, but give up their
/// slots and pages. Returns where they now start.
size_t Scheduler::admit(size_t index, int& reserved, Batch& batch) {
  // For the tokens that the sequences before have ready beyond this step.
  int reserved_pages = 0;
  for (const SequencePtr& sequence : std::span(running_).first(index)) {
    reserved_pages += sequence->missing_pages(sequence->inputs());
  }
  while (waiting_.first_rank() < (index < running_.size() ? running_[index]->rank : INT64_MAX)) {
    const SequencePtr next = waiting_.front();
    // It had nothing to do, or the token that was in flight when it was preempted was its last.
    if (next->finished()) {
      waiting_.pop_front();
      continue;
    }
    // A sequence preempted just now may have a token in flight, which it must know to start again.
    if (std::ranges::count(just_preempted_, next.get()) > 0) break;
    const auto end = [&] { return end_that_fits(*next, next->demand(), batch.step, reserved); };
    const bool has_slots = next->job().width() <= resources_.slots.free();
    if (has_slots && end() <= 0) break;
    if (!has_slots || !next->start(sibling_to_fork(*next, index), reserved_pages, batch.step)) {
      if (index == running_.size()) break;
      reserved -= running_.back()->demand().reserve;
      preempt_last(next->rank);
      continue;
    }
    waiting_.pop_front();
    running_.insert(running_.begin() + index++, next);
    batch.add(next, end());
    reserved_pages += next->missing_pages(next->inputs());
  }
  return index;
}

/// Another choice of the same request, whose pages of the prompt a new sequence can share. One that
/// computed them in an earlier step is preferred, since even its part-filled page can be copied.
const Sequence* Scheduler::sibling_to_fork(const Sequence& sequence, size_t index) const {
  const UnscoredPositions& unscored = sequence.unscored();
  const bool scores_prompt = !unscored.empty() && unscored.first < sequence.prompt_length() - 1;
  if (sequence.phase() != Phase::waiting || scores_prompt || sequence.job().pooling) return nullptr;
  const Sequence* found = nullptr;
  for (const SequencePtr& other : std::views::reverse(std::span(running_).first(index))) {
    if (&other->channel() != &sequence.channel()) break;
    if (other->cached().before_step >= sequence.prompt_length() - 1) return other.get();
    if (other->cached().after_step >= sequence.prompt_length() - 1) found = other.get();
  }
  return found;
}

void Scheduler::write_masks(Batch& batch) {
  if (!masks_.write(batch)) drop_abandoned();
}

void Scheduler::update(Batch& batch, const StepResult& result) {
  for (const auto& [sequence, tokens] : batch.progress) sequence->channel().push_progress(tokens);
  batch.progress.clear();
  bool failed = false;
  for (size_t index = 0; index < batch.owners.size(); ++index) {
    prefetch_ahead(batch.owners, index, &Batch::Owner::sequence);
    const Batch::Owner& owner = batch.owners[index];
    for (int row = owner.first_row; row < owner.end_row && owner.still_counts(); ++row) {
      const Outcome outcome = owner.sequence->read(batch.step.rows[row], result, row);
      failed |= outcome == Outcome::failed;
      // If it was preempted while the row was in flight, it is in the queue already.
      if (outcome == Outcome::requeue && std::erase(running_, owner.sequence) > 0) {
        waiting_.put_back(owner.sequence);
      }
    }
  }
  batch.owners.clear();
  std::erase_if(running_, is_finished);
  if (failed) drop_abandoned();
}

void Scheduler::cancel_if(const std::function<bool(Channel&)>& test) {
  std::erase_if(running_,
                [&](const SequencePtr& sequence) { return cancel_sequence_if(test, *sequence); });
  waiting_.cancel_if(test);
}

void Scheduler::drop_abandoned() {
  cancel_if([](const Channel& channel) { return channel.abandoned(); });
}

void Scheduler::cancel_all() {
  cancel_if([](const Channel&) { return true; });
}

void Scheduler::fail_all(const Error& error) {
  cancel_if([&](Channel& channel) {
    channel.fail(error);
    return true;
  });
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
  statistics.waiting_sequences = waiting_.size();
  statistics.kv_tokens_in_use = capacity().tokens_in(resources_.pool.used_pages());
}

}  // namespace cria
