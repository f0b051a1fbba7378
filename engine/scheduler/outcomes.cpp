// The scheduler's second half: what a step's result, a failure or a cancellation does to sequences.

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "engine/scheduler/prefetch.h"
#include "engine/scheduler/scheduler.h"

namespace cria {
namespace {

bool is_finished(const SequencePtr& sequence) { return sequence->finished; }

Error failure_at(int position, int32_t token) {
  const char* cause =
      token == kNothingAllowed
          ? "the request's options allow no token"
          : "the model's logits are NaN or infinite (an f16 activation or key may have overflowed)";
  return {ErrorCode::numerical, fmt::format("at position {}, {}", position, cause)};
}

}  // namespace

void Scheduler::update(Batch& batch, const StepResult& result) {
  bool failed = false;
  // A search's rows are taken together, with the first.
  for (size_t index = 0; index < batch.owners.size();
       index += std::max(1, batch.step.rows[index].beam_rows)) {
    prefetch_ahead(batch.owners, index);
    Sequence& sequence = *batch.owners[index];
    // A sequence that ended in the previous step was already in this one; its row is dropped.
    if (sequence.finished) continue;
    if (sequence.stale > 0) {
      --sequence.stale;
    } else if (!accept_row(batch, index, result)) {
      retire(sequence);
      failed = true;
    }
  }
  batch.owners.clear();
  std::erase_if(running_, is_finished);
  if (failed) drop_abandoned();
}

/// False if the request has failed.
bool Scheduler::accept_row(const Batch& batch, size_t index, const StepResult& result) {
  const SequencePtr& owner = batch.owners[index];
  Sequence& sequence = *owner;
  const SampleRow& row = batch.step.rows[index];
  const Sampled& sampled = *std::ranges::min_element(
      std::span(result.sampled).subspan(index, std::max(1, row.beam_rows)), {}, &Sampled::token);
  if (sampled.token == kNotANumber) {
    // NaN in a later token spoils the earlier ones that were computed with it.
    sequence.pages.unlist();
    if (sequence.beams) sequence.beams->pages.unlist();
    if ((sequence.borrows || !sequence.draft.empty()) && row.mode != SampleMode::score) {
      recompute_alone(owner);
      return true;
    }
  }
  if (sampled.token == kNothingAllowed && sequence.unread <= std::ssize(sequence.draft) &&
      !sequence.draft.empty()) {
    // A plain step will tell whether the request, and not just its draft, has to end here.
    end_draft(sequence, static_cast<int>(sequence.draft.size()) + 1 - sequence.unread);
    --sequence.stale;
    return true;
  }
  if (sampled.token < 0) {
    sequence.channel->fail(failure_at(row.length, sampled.token));
    return false;
  }

  const std::span top = std::span(result.top_logprobs).subspan(index * kMaxTopLogprobs);
  if (row.mode == SampleMode::beam) {
    return accept_candidates(
        sequence, std::span(result.candidates).subspan(row.first_candidate, row.candidate_count),
        top);
  }
  if (row.chooses()) {
    accept_token(sequence, sampled, top);
  } else {
    sequence.channel->add_prompt_logprob(sampled.logprob, top);
    const bool last = row.length + 1 == sequence.prompt_length();
    if (last && sequence.job.max_tokens == 0) finish(sequence, FinishReason::length);
  }
  return true;
}

void Scheduler::accept_token(Sequence& sequence, const Sampled& sampled,
                             std::span<const Sampled> top) {
  --sequence.unread;
  ++totals_.generated_tokens;
  sequence.output.push_back(sampled.token);
  sequence.writer.push(sampled, top, delta_);
  if (sequence.constraint) sequence.constraint->push(sampled.token);
  if (!sequence.draft.empty())
    check_draft(sequence, sampled.token, delta_.finish_reason.has_value());
  if (delta_.finish_reason) retire(sequence);
  sequence.channel->push(delta_);
}

/// The next row counts only if it followed the very token that has just been chosen.
void Scheduler::check_draft(Sequence& sequence, Token token, bool ends) {
  const auto drafted = static_cast<int>(sequence.draft.size());
  const int index = drafted - sequence.unread;
  const bool guessed = index < drafted && sequence.draft[index] == token;
  if (!guessed || ends) end_draft(sequence, index + (guessed ? 1 : 0));
}

/// Drops the rows that are still unread, and their tokens from the cache.
void Scheduler::end_draft(Sequence& sequence, int accepted) {
  totals_.drafted_tokens += std::ssize(sequence.draft);
  totals_.accepted_tokens += accepted;
  speculation_->settle(sequence, accepted);
  sequence.stale = std::exchange(sequence.unread, 0);
  sequence.cached -= sequence.stale;
}

bool Scheduler::accept_candidates(Sequence& sequence, std::span<const BeamCandidate> candidates,
                                  std::span<const Sampled> top) {
  auto& [search, pages] = *sequence.beams;
  totals_.generated_tokens += search.beam_count();
  pages.branch(search.advance(candidates, top));
  if (search.beam_count() > 0) return true;

  const std::vector<std::vector<Delta>> choices = search.choices();
  if (choices.empty()) {
    sequence.channel->fail(failure_at(sequence.cached, kNothingAllowed));
    return false;
  }
  retire(sequence);
  sequence.channel->keep_choices(static_cast<int>(choices.size()));
  for (const std::vector<Delta>& parts : choices) {
    for (const Delta& part : parts) sequence.channel->push(part);
  }
  return true;
}

/// Its NaN may have come from a guessed token, or with borrowed pages from a later token of the
/// request that computed them.
void Scheduler::recompute_alone(const SequencePtr& sequence) {
  sequence->borrows = false;
  sequence->isolated = true;
  sequence->stale = std::max(0, std::exchange(sequence->unread, 0) - 1);
  release(*sequence);
  if (std::erase(running_, sequence) > 0) waiting_.push_front(sequence);
}

void Scheduler::release(Sequence& sequence) {
  if (sequence.slot != kNone) {
    if (speculation_) speculation_->forget(sequence);
    free_slots_.push_back(std::exchange(sequence.slot, kNone));
    free_width_ += sequence.job.width();
  }
  sequence.pages.clear();
  if (sequence.beams) sequence.beams->pages.clear();
  sequence.draft.clear();
  sequence.cached = sequence.cached_before_step = 0;
}

void Scheduler::retire(Sequence& sequence) {
  release(sequence);
  sequence.finished = true;
}

/// A search has nothing to show before its end, so all of its choices end empty.
void Scheduler::finish(Sequence& sequence, FinishReason reason) {
  retire(sequence);
  sequence.writer.finish(reason, delta_);
  sequence.channel->push(delta_);
  while (sequence.beams && ++delta_.index < sequence.job.choices) sequence.channel->push(delta_);
}

template <class Visit>
void Scheduler::for_each_sequence(Visit visit) {
  const auto visit_all = [&](auto& sequences) {
    for (const SequencePtr& sequence : sequences) {
      if (!sequence->finished) visit(*sequence);
    }
    std::erase_if(sequences, is_finished);
  };
  visit_all(running_);
  visit_all(waiting_);
  visit_all(compiling_);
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
