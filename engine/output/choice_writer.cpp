#include "engine/output/choice_writer.h"

#include <algorithm>
#include <string>

#include "cria/error.h"

namespace cria {
namespace {

bool has_schema(const Job& job) { return job.grammar && grammar::is_schema(*job.grammar); }

/// Nothing follows a JSON value, so a stop string could only ever cut into its data.
std::span<const StopString> stops_of(const Job& job) {
  return has_schema(job) ? std::span<const StopString>() : job.stops;
}

}  // namespace

ChoiceWriter::ChoiceWriter(const Job& job, int index, const JobContext& context)
    : job_(job),
      index_(index),
      eos_tokens_(context.generation.eos_tokens),
      decoder_(context.tokenizer, job.prompt),
      stop_filter_(stops_of(job)) {
  // Some tokenizers drop the space that starts a text, but the grammar has matched it.
  if (job.grammar) decoder_.keep_leading_space();
}

bool ChoiceWriter::is_end(Token token) const {
  // Under a grammar the masks apply `min_tokens` and `ignore_eos`, so any end token ends it.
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
  if (write_piece(delta)) {
    delta.finish_reason = reason_at_stop_string();
  } else if (generated_ == job_.max_tokens) {
    end(FinishReason::length, delta);
  }
}

void ChoiceWriter::finish(FinishReason reason, Delta& delta) {
  reset(delta);
  end(reason, delta);
}

bool ChoiceWriter::write_piece(Delta& delta) {
  const size_t known = delta.text.size();
  const bool stopped = stop_filter_.push(piece_, may_stop(), delta.text);
  if (job_.grammar) text_.append(delta.text, known);
  return stopped;
}

void ChoiceWriter::end(FinishReason reason, Delta& delta) {
  piece_.clear();
  decoder_.finish(piece_);
  const bool stopped = write_piece(delta);
  stop_filter_.finish(delta.text);
  if (stopped && reason != FinishReason::cancelled) {
    delta.finish_reason = reason_at_stop_string();
  } else {
    delta.finish_reason = reason == FinishReason::stop ? reason_at_end_token() : reason;
  }
}

FinishReason ChoiceWriter::reason_at_end_token() const {
  const bool fails = has_schema(job_) && !grammar::passes_schema(*job_.grammar, text_);
  return fails ? FinishReason::invalid : FinishReason::stop;
}

FinishReason ChoiceWriter::reason_at_stop_string() const {
  if (!job_.grammar) return FinishReason::stop;
  try {
    grammar::Matcher start = job_.matcher.get();
    return start.is_complete(text_) ? FinishReason::stop : FinishReason::invalid;
  } catch (const Error&) {  // The grammar is too ambiguous to tell.
    return FinishReason::invalid;
  }
}

}  // namespace cria
