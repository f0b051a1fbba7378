#include "engine/decoding/choice_writer.h"

#include <algorithm>
#include <string>

namespace cria {

ChoiceWriter::ChoiceWriter(const Job& job, int index, const JobContext& context)
    : job_(job),
      index_(index),
      eos_tokens_(context.generation.eos_tokens),
      decoder_(context.tokenizer, job.prompt),
      stop_filter_(job.stops) {
  // The grammar has seen that space.
  if (job.grammar) decoder_.keep_leading_space();
}

bool ChoiceWriter::is_end(Token token) const {
  // A grammar's mask has already withheld these for as long as it could.
  if (job_.grammar) return std::ranges::count(job_.end_tokens, token) > 0;
  return (!job_.ignore_eos && std::ranges::binary_search(eos_tokens_, token)) ||
         (may_stop() && std::ranges::count(job_.stop_tokens, token) > 0);
}

void ChoiceWriter::reset(Delta& delta) const {
  delta.index = index_;
  delta.text.clear();
  delta.tokens.clear();
  delta.logprobs.clear();
  delta.top_logprobs.clear();
  delta.finish_reason.reset();
  delta.score.reset();
}

void ChoiceWriter::push(const Sampled& sampled, std::span<const Sampled> top, Delta& delta) {
  ++generated_;
  reset(delta);
  delta.tokens.push_back(sampled.token);
  if (job_.row.logprobs >= 0) delta.logprobs.push_back(sampled.logprob);
  if (job_.row.logprobs > 0) delta.top_logprobs.push_back(job_.likeliest(top));

  if (is_end(sampled.token)) return end(FinishReason::stop, delta);
  piece_.clear();
  decoder_.push(sampled.token, piece_);
  if (stop_filter_.push(piece_, may_stop(), delta.text)) {
    delta.finish_reason = FinishReason::stop;
  } else if (generated_ == job_.max_tokens) {
    end(FinishReason::length, delta);
  }
}

void ChoiceWriter::finish(FinishReason reason, Delta& delta) {
  reset(delta);
  end(reason, delta);
}

void ChoiceWriter::end(FinishReason reason, Delta& delta) {
  piece_.clear();
  decoder_.finish(piece_);
  const bool stopped = stop_filter_.push(piece_, may_stop(), delta.text);
  stop_filter_.finish(delta.text);
  delta.finish_reason = stopped && reason == FinishReason::length ? FinishReason::stop : reason;
}

}  // namespace cria
