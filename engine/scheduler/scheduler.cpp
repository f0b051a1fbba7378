#include "engine/scheduler/scheduler.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace cria {
namespace {

bool is_finished(const std::shared_ptr<Sequence>& sequence) { return sequence->finished; }

Error failure_of(const SampleRow& row, int32_t token) {
  const char* cause =
      token == kNothingAllowed
          ? "the request's options allow no token"
          : "the model's logits are NaN or infinite (if its dtype is f16, try bf16)";
  return {ErrorCode::numerical, fmt::format("at position {}, {}", row.length, cause)};
}

}  // namespace

Scheduler::Scheduler(const Capacity& capacity, const JobContext& context)
    : capacity_(capacity),
      context_(context),
      pool_(capacity.pages),
      free_slots_(capacity.sequences) {
  std::iota(free_slots_.rbegin(), free_slots_.rend(), 0);
}

void Scheduler::add(const std::shared_ptr<Channel>& channel) {
  for (int choice = 0; choice < channel->job().choices; ++choice) {
    auto sequence = std::make_shared<Sequence>(channel, choice, context_, pool_);
    if (sequence->job.max_tokens == 0 && !sequence->scores(0)) {
      finish(*sequence, FinishReason::length);
    } else {
      waiting_.push_back(std::move(sequence));
    }
  }
}

bool Scheduler::schedule(Batch& batch) {
  batch.step.clear();
  batch.owners.clear();
  const int64_t earlier_preemptions = preemptions_;
  for (size_t index = 0; index < running_.size(); ++index) {
    running_[index]->cached_before_step = running_[index]->cached;
    const auto younger = static_cast<int>(running_.size() - index - 1);
    const int tokens = tokens_that_fit(*running_[index], batch.step, younger);
    if (tokens > 0 && make_room(index, tokens)) append(running_[index], tokens, batch);
  }
  // A sequence preempted just now may have a token in flight, which it must know to start again.
  while (preemptions_ == earlier_preemptions && admit_next(batch)) {
  }
  return !batch.step.tokens.empty();
}

/// How far `sequence` can go in this step, leaving a token and a row each for `kept` others.
int Scheduler::tokens_that_fit(const Sequence& sequence, const Step& step, int kept) const {
  const int free_tokens = capacity_.step_tokens - static_cast<int>(step.tokens.size()) - kept;
  const int free_rows = capacity_.logit_rows - static_cast<int>(step.rows.size()) - kept;
  int end = std::min(sequence.inputs(), sequence.cached + free_tokens);
  // From the first position still to be scored, every token takes a row.
  if (sequence.scores(sequence.next_scored)) end = std::min(end, sequence.next_scored + free_rows);
  return free_rows > 0 ? end - sequence.cached : 0;
}

/// Preempts the youngest until `running_[index]` has pages; false if it had to go itself.
bool Scheduler::make_room(size_t index, int tokens) {
  const Sequence& sequence = *running_[index];
  while (sequence.pages.shortfall(sequence.cached + tokens) > pool_.free_pages()) {
    release(*running_.back());
    waiting_.push_front(std::move(running_.back()));
    running_.pop_back();
    ++preemptions_;
    if (index == running_.size()) return false;
  }
  return true;
}

/// Another choice of the same request, whose prompt `sequence` can share.
const Sequence* Scheduler::running_sibling(const Sequence& sequence) const {
  if (sequence.job.choices == 1 || sequence.scores(sequence.next_scored)) return nullptr;
  const auto found = std::ranges::find_if(
      running_, [&](const SequencePtr& other) { return other->channel == sequence.channel; });
  return found == running_.end() ? nullptr : found->get();
}

bool Scheduler::admit_next(Batch& batch) {
  // The token that a sequence had in flight when it was preempted may have been its last.
  while (!waiting_.empty() && waiting_.front()->finished) waiting_.pop_front();
  if (waiting_.empty() || free_slots_.empty()) return false;
  const SequencePtr sequence = waiting_.front();
  if (tokens_that_fit(*sequence, batch.step, 0) <= 0) return false;

  // Each choice runs the prompt's last token itself, to get logits of its own.
  const Sequence* sibling = running_sibling(*sequence);
  const int shared = sibling != nullptr ? sequence->prompt_length() - 1 : 0;
  // Pages are copied before a step runs, so they must have been filled by an earlier one.
  if (sibling != nullptr && sibling->cached_before_step < shared) return false;

  // Without room for the whole prompt, and for what the others have ready, it would soon be
  // preempted.
  int needed = sequence->pages.shortfall(sequence->inputs()) - shared / kPageTokens;
  for (const SequencePtr& other : running_) {
    needed += other->pages.shortfall(other->inputs());
  }
  if (needed > pool_.free_pages()) return false;

  if (sibling != nullptr) {
    const std::optional<PageCopy> copy = sequence->pages.fork(sibling->pages, shared);
    if (copy) batch.step.copies.push_back(*copy);
    sequence->cached = shared;
  }
  sequence->slot = free_slots_.back();
  free_slots_.pop_back();
  running_.push_back(sequence);
  waiting_.pop_front();
  append(sequence, tokens_that_fit(*sequence, batch.step, 0), batch);
  return true;
}

void Scheduler::append(const SequencePtr& owner, int tokens, Batch& batch) {
  Sequence& sequence = *owner;
  const Job& job = sequence.job;
  Step& step = batch.step;
  const int end = sequence.cached + tokens;
  const auto first_page = static_cast<int32_t>(step.pages.size());
  sequence.pages.grow(end);
  step.sequences.push_back(
      {static_cast<int32_t>(step.tokens.size()), tokens, sequence.cached, first_page});
  step.pages.insert(step.pages.end(), sequence.pages.pages().begin(), sequence.pages.pages().end());

  const auto add_row = [&](const SampleRow& row) {
    step.logit_tokens.push_back(static_cast<int32_t>(step.tokens.size()) - 1);
    step.rows.push_back(row);
    batch.owners.push_back(owner);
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
  if (end < sequence.prompt_length() + sequence.generated()) return;

  SampleRow row = job.row;
  row.slot = sequence.slot;
  row.choice = sequence.choice;
  row.first_page = first_page;
  row.length = end;
  row.first_bias = static_cast<int32_t>(step.biases.size());
  row.ban_eos = sequence.generated() < job.min_tokens;
  step.biases.insert(step.biases.end(), job.biases.begin(), job.biases.end());
  add_row(row);
  ++sequence.unread;
  if (job.inspect) step.overlaps = false;
}

void Scheduler::update(Batch& batch, const StepResult& result) {
  for (size_t index = 0; index < batch.owners.size(); ++index) {
    // A sequence that ended in the previous step was already in this one; its row is dropped.
    if (batch.owners[index]->finished) continue;
    accept(*batch.owners[index], batch.step.rows[index], result.sampled[index],
           std::span(result.top_logprobs).subspan(index * kMaxTopLogprobs, kMaxTopLogprobs));
  }
  batch.owners.clear();
  std::erase_if(running_, is_finished);
}

void Scheduler::accept(Sequence& sequence, const SampleRow& row, const Sampled& sampled,
                       std::span<const Sampled> top) {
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
  ++generated_tokens_;
  sequence.output.push_back(sampled.token);
  Delta delta = sequence.writer.push(sampled, top);
  if (delta.finish_reason) retire(sequence);
  sequence.channel->push(std::move(delta));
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
  sequence.channel->push(sequence.writer.finish(reason));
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
