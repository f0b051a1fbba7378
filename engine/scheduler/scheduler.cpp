#include "engine/scheduler/scheduler.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

namespace cria {
namespace {

bool is_finished(const std::shared_ptr<Sequence>& sequence) { return sequence->finished; }

template <class T>
void prefetch(const T& object) {
  for (size_t line = 0; line < sizeof object; line += 64) {
    __builtin_prefetch(reinterpret_cast<const char*>(&object) + line);
  }
}

/// A large batch's sequences do not fit in the cache, and a walk over them would wait for each.
void prefetch_ahead(const std::vector<std::shared_ptr<Sequence>>& sequences, size_t index) {
  if (index + 6 >= sequences.size()) return;
  prefetch(*sequences[index + 6]);
  const Sequence& sooner = *sequences[index + 3];
  prefetch(*sooner.channel);
  __builtin_prefetch(sooner.output.data() + sooner.output.size());
  __builtin_prefetch(sooner.pages.pages().data());
}

Error failure_of(const SampleRow& row, int32_t token) {
  const char* cause =
      token == kNothingAllowed
          ? "the request's options allow no token"
          : "the model's logits are NaN or infinite (an f16 activation or key may have overflowed)";
  return {ErrorCode::numerical, fmt::format("at position {}, {}", row.length, cause)};
}

}  // namespace

Scheduler::Scheduler(const Capacity& capacity, const JobContext& context, bool prefix_cache)
    : capacity_(capacity),
      context_(context),
      prefix_cache_(prefix_cache),
      pool_(capacity.pages, capacity.spare_pages),
      free_slots_(capacity.sequences) {
  std::iota(free_slots_.rbegin(), free_slots_.rend(), 0);
}

void Scheduler::add(const std::shared_ptr<Channel>& channel) {
  for (int choice = 0; choice < channel->job().choices; ++choice) {
    auto sequence = std::make_shared<Sequence>(channel, choice, context_, pool_);
    if (sequence->job.max_tokens == 0 && !sequence->is_scoring()) {
      finish(*sequence, FinishReason::length);
    } else {
      waiting_.push_back(std::move(sequence));
    }
  }
}

bool Scheduler::schedule(Batch& batch) {
  batch.step.clear();
  batch.owners.clear();
  const int64_t earlier_preemptions = totals_.preemptions;
  for (size_t index = 0; index < running_.size(); ++index) {
    prefetch_ahead(running_, index);
    running_[index]->cached_before_step = running_[index]->cached;
    const auto younger = static_cast<int>(running_.size() - index - 1);
    const int tokens = tokens_that_fit(*running_[index], batch.step, younger);
    if (tokens > 0 && make_room(index, tokens)) append(running_[index], tokens, batch);
  }
  // A sequence preempted just now may have a token in flight, which it must know to start again.
  if (totals_.preemptions == earlier_preemptions && !waiting_.empty()) admit(batch);
  return !batch.step.tokens.empty();
}

/// How far `sequence` can go in this step, leaving a token and a row each for `kept` others.
int Scheduler::tokens_that_fit(const Sequence& sequence, const Step& step, int kept) const {
  const int free_tokens = capacity_.step_tokens - static_cast<int>(step.tokens.size()) - kept;
  const int free_rows = capacity_.logit_rows - static_cast<int>(step.rows.size()) - kept;
  int end = std::min(sequence.inputs(), sequence.cached + free_tokens);
  // From the first position still to be scored, every token takes a row.
  if (sequence.is_scoring()) end = std::min(end, sequence.next_scored + free_rows);
  return free_rows > 0 ? end - sequence.cached : 0;
}

/// Preempts the youngest until `running_[index]` has pages; false if it had to go itself.
bool Scheduler::make_room(size_t index, int tokens) {
  const Sequence& sequence = *running_[index];
  while (sequence.pages.shortfall(sequence.cached + tokens) > pool_.free_pages()) {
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
    reserved_pages += sequence->pages.shortfall(sequence->inputs());
  }
  for (; !waiting_.empty(); waiting_.pop_front()) {
    const SequencePtr& sequence = waiting_.front();
    // The token that it had in flight when it was preempted may have been its last.
    if (sequence->finished) continue;
    if (free_slots_.empty() || tokens_that_fit(*sequence, batch.step, 0) <= 0) return;
    if (!start(*sequence, reserved_pages, batch.step)) return;
    running_.push_back(sequence);
    append(sequence, tokens_that_fit(*sequence, batch.step, 0), batch);
    reserved_pages += sequence->pages.shortfall(sequence->inputs());
  }
}

/// Gives a sequence a slot and what is already computed of it. False if the rest has no room, for
/// then it would soon be preempted.
bool Scheduler::start(Sequence& sequence, int reserved_pages, Step& step) {
  // It runs its last token itself, to get logits, and all of a prompt that it has to score.
  const int reusable = sequence.is_scoring() ? sequence.next_scored : sequence.inputs() - 1;
  const Sequence* sibling = sibling_to_fork(sequence);
  int cached = 0;
  if (sibling == nullptr && prefix_cache_ && sequence.may_borrow) {
    cached = sequence.pages.adopt_listed(reusable, sequence.token_reader());
  }
  const int forked_pages = sibling != nullptr ? reusable / kPageTokens : 0;
  if (sequence.pages.shortfall(sequence.inputs()) - forked_pages + reserved_pages >
      pool_.free_pages()) {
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

void Scheduler::append(const SequencePtr& owner, int tokens, Batch& batch) const {
  Sequence& sequence = *owner;
  const Job& job = sequence.job;
  Step& step = batch.step;
  const int end = sequence.cached + tokens;
  const auto first_page = static_cast<int32_t>(step.pages.size());
  sequence.pages.grow(end);
  step.sequences.push_back(
      {static_cast<int32_t>(step.tokens.size()), tokens, sequence.cached, first_page});
  step.pages.insert(step.pages.end(), sequence.pages.pages().begin(), sequence.pages.pages().end());

  const auto add_row = [&](const SampleRow& row) -> SampleRow& {
    step.logit_tokens.push_back(static_cast<int32_t>(step.tokens.size()) - 1);
    batch.owners.push_back(owner);
    return step.rows.emplace_back(row);
  };
  for (int position = sequence.cached; position < end; ++position) {
    step.tokens.push_back(sequence.input_at(position));
    if (!sequence.scores(position)) continue;
    sequence.next_scored = position + 1;
    add_row({.mode = SampleMode::score,
             .target = job.prompt[position + 1],
             .logprobs = 0,
             .length = position + 1});
  }
  sequence.cached = end;
  if (prefix_cache_) sequence.list_pages();
  if (end < sequence.prompt_length() + sequence.generated()) return;

  SampleRow& row = add_row(job.row);
  row.slot = sequence.slot;
  row.choice = sequence.choice;
  row.first_page = first_page;
  row.length = end;
  row.first_bias = static_cast<int32_t>(step.biases.size());
  row.ban_eos = sequence.generated() < job.min_tokens;
  step.biases.insert(step.biases.end(), job.biases.begin(), job.biases.end());
  ++sequence.unread;
  if (job.inspect) step.overlaps = false;
}

void Scheduler::update(Batch& batch, const StepResult& result) {
  for (size_t index = 0; index < batch.owners.size(); ++index) {
    prefetch_ahead(batch.owners, index);
    // A sequence that ended in the previous step was already in this one; its row is dropped.
    if (batch.owners[index]->finished) continue;
    accept(batch.owners[index], batch.step.rows[index], result.sampled[index],
           std::span(result.top_logprobs).subspan(index * kMaxTopLogprobs, kMaxTopLogprobs));
  }
  batch.owners.clear();
  std::erase_if(running_, is_finished);
}

/// Its NaN may have come with borrowed pages, from a later token of the request that computed them.
void Scheduler::recompute_alone(const SequencePtr& sequence) {
  sequence->borrows = sequence->may_borrow = false;
  sequence->stale = std::exchange(sequence->unread, 0) - 1;
  release(*sequence);
  if (std::erase(running_, sequence) > 0) waiting_.push_front(sequence);
}

void Scheduler::accept(const SequencePtr& owner, const SampleRow& row, const Sampled& sampled,
                       std::span<const Sampled> top) {
  Sequence& sequence = *owner;
  if (sequence.stale > 0) {
    --sequence.stale;
    return;
  }
  if (sampled.token == kNotANumber) {
    // NaN in a later token spoils the earlier ones that were computed with it.
    sequence.pages.unlist();
    if (sequence.borrows && row.chooses()) return recompute_alone(owner);
  }
  if (sampled.token < 0) {
    sequence.channel->fail(failure_of(row, sampled.token));
    return drop_abandoned();
  }
  if (row.mode == SampleMode::score) {
    sequence.channel->add_prompt_logprob(sampled.logprob);
    const bool last = row.length + 1 == sequence.prompt_length();
    if (last && sequence.job.max_tokens == 0) finish(sequence, FinishReason::length);
    return;
  }
  --sequence.unread;
  ++totals_.generated_tokens;
  sequence.output.push_back(sampled.token);
  sequence.writer.push(sampled, top, delta_);
  if (delta_.finish_reason) retire(sequence);
  sequence.channel->push(delta_);
}

void Scheduler::release(Sequence& sequence) {
  if (sequence.slot != Sequence::kNoSlot) free_slots_.push_back(sequence.slot);
  sequence.slot = Sequence::kNoSlot;
  sequence.pages.clear();
  sequence.cached = sequence.cached_before_step = 0;
}

void Scheduler::retire(Sequence& sequence) {
  release(sequence);
  sequence.finished = true;
}

void Scheduler::finish(Sequence& sequence, FinishReason reason) {
  retire(sequence);
  sequence.writer.finish(reason, delta_);
  sequence.channel->push(delta_);
}

template <class Visit>
void Scheduler::for_each_sequence(Visit visit) {
  for (const SequencePtr& sequence : running_) {
    if (!sequence->finished) visit(*sequence);
  }
  for (const SequencePtr& sequence : waiting_) {
    if (!sequence->finished) visit(*sequence);
  }
  std::erase_if(running_, is_finished);
  std::erase_if(waiting_, is_finished);
}

void Scheduler::drop_abandoned() {
  for_each_sequence([&](Sequence& sequence) {
    if (sequence.channel->abandoned()) finish(sequence, FinishReason::cancelled);
  });
}

void Scheduler::report(Statistics& statistics) const {
  statistics.prompt_tokens = totals_.prompt_tokens;
  statistics.cached_tokens = totals_.cached_tokens;
  statistics.generated_tokens = totals_.generated_tokens;
  statistics.preemptions = totals_.preemptions;
  statistics.running_sequences = std::ssize(running_);
  statistics.waiting_sequences = std::ssize(waiting_);
  statistics.kv_tokens_in_use = int64_t{pool_.used_pages()} * kPageTokens;
}

void Scheduler::cancel_all() {
  for_each_sequence([&](Sequence& sequence) { finish(sequence, FinishReason::cancelled); });
}

void Scheduler::fail_all(const Error& error) {
  for_each_sequence([&](Sequence& sequence) {
    retire(sequence);
    sequence.channel->fail(error);
  });
}

}  // namespace cria
