#include "engine/scheduler/sampled_sequence.h"

#include <algorithm>
#include <utility>

namespace cria {

SampledSequence::SampledSequence(std::shared_ptr<Channel> channel, grammar::CompiledPtr compiled,
                                 int choice, SequenceResources& resources)
    : Sequence(std::move(channel), std::move(compiled), choice, resources),
      constraint_(job_.is_masked() ? std::make_unique<Constraint>(job_, resources.context.tokenizer,
                                                                  compiled_.get())
                                   : nullptr),
      writer_(job_, choice, resources.context, compiled_.get()) {}

int SampledSequence::inputs() const {
  // Nothing follows the last token that `max_tokens` allows, so the model never takes it.
  return prompt_length() + generated() - (generated() == job_.max_tokens ? 1 : 0) + draft_.size();
}

Token SampledSequence::input_at(int position) const {
  if (position < known()) return known_at(position);
  return draft_.empty() ? token_in_slot(slot_) : draft_.guesses[position - known()];
}

std::optional<DraftCandidate> SampledSequence::draft_candidate() {
  const int most = std::min(kMaxDraftTokens, job_.max_tokens - generated() - 1);
  const bool decoding = inputs() - cached_.after_step == 1;
  if (most <= 0 || !decoding || page_source_ == PageSource::isolated) return std::nullopt;
  return DraftCandidate{.request = {&job_, choice_, slot_, output_, 0, &draft_.guesses},
                        .acceptance = &acceptance_,
                        .most = most,
                        .has_unread_token = unread_ > 0};
}

void SampledSequence::append(int end, Step& step) {
  const int start = std::max(cached_.after_step, prompt_length() - 1);
  const int first_page = open_span(end, step);
  const int next_choice = prompt_length() + generated();
  const int first_bias = end >= next_choice ? add_biases(step) : 0;
  for (int position = start; position < end; ++position) {
    step.tokens.push_back(input_at(position));
    if (position + 1 < next_choice) continue;  // recomputed after preemption
    SampleRow& row = add_sampling_row(position + 1, first_page, first_bias, step);
    // With a draft, only the host can tell which row chooses the token that the next step takes.
    if (draft_.empty()) row.slot = slot_;
    ++unread_;
  }
}

void SampledSequence::take_back_choosing() {
  if (!draft_.empty()) return end_draft();
  unread_ = 0;
  Sequence::take_back_choosing();
}

Outcome SampledSequence::read_output(const SampleRow& row, const StepResult& result, int index) {
  const Sampled& sampled = result.sampled[index];
  if (sampled.token < 0) return read_failure(row, sampled.token);

  --unread_;
  ++resources_.totals.generated_tokens;
  output_.push_back(sampled.token);
  Delta& delta = resources_.delta;
  writer_.push(sampled, top_logprobs_from(result, index), delta);
  if (constraint_ && delta.finish_reason == FinishReason::stop) {
    delta.finish_reason = constraint_->judge_stop(sampled.token, writer_.cut_at());
  }
  if (constraint_) constraint_->push(sampled.token);
  if (!draft_.empty() && (!draft_.accept(sampled.token) || delta.finish_reason)) end_draft();
  if (delta.finish_reason) retire();
  channel_->push(delta);
  return Outcome::nothing;
}

Outcome SampledSequence::read_failure(const SampleRow& row, Token code) {
  // The mask after a guess is empty if the grammar was too slow to follow the draft. The next step
  // will tell whether the request really allows no token here.
  if (code == kNothingAllowed && draft_.accepted > 0) {
    end_draft();
    return Outcome::nothing;
  }
  unread_ = 0;  // Whether it recomputes or fails, its rows in flight are dropped.
  return recover(row, code, /*drafted=*/!draft_.empty());
}

/// Drops the draft's unread rows, and cuts the cache back to before the output's last token.
void SampledSequence::end_draft() {
  resources_.totals.drafted_tokens += draft_.size();
  resources_.totals.accepted_tokens += draft_.accepted;
  acceptance_.record(draft_.size(), draft_.accepted);
  resources_.speculation->drafter().verified(slot_, draft_.size(), draft_.accepted);
  draft_.clear();
  drop_rows_in_flight();
  unread_ = 0;
  cached_.after_step = known() - 1;
}

void SampledSequence::write_end(FinishReason reason) {
  writer_.finish(reason, resources_.delta);
  channel_->push(resources_.delta);
}

void SampledSequence::release() {
  if (resources_.speculation) resources_.speculation->drafter().forget(slot_);
  draft_.clear();
  Sequence::release();
}

}  // namespace cria
