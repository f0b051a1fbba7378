#include "engine/decoding/choice_writer.h"

#include <algorithm>
#include <string>

namespace cria {

ChoiceWriter::ChoiceWriter(const Job& job, int index, const JobContext& context)
    : job_(job),
      index_(index),
      eos_tokens_(context.generation.eos_tokens),
      decoder_(context.tokenizer, job.prompt),
      stop_filter_(job.stops) {}

Delta ChoiceWriter::push(const Sampled& sampled, std::span<const Sampled> top) {
  ++generated_;
  Delta delta{.index = index_, .tokens = {sampled.token}};
  if (job_.row.logprobs >= 0) delta.logprobs = {sampled.logprob};
  if (job_.row.logprobs > 0) {
    std::vector<TokenLogprob>& likeliest = delta.top_logprobs.emplace_back();
    for (const Sampled& entry : top.first(job_.row.logprobs)) {
      likeliest.push_back({entry.token, entry.logprob});
    }
  }

  if (!job_.ignore_eos && std::ranges::binary_search(eos_tokens_, sampled.token)) {
    end(FinishReason::stop, delta);
    return delta;
  }
  std::string text;
  decoder_.push(sampled.token, text);
  if (stop_filter_.push(text, generated_ > job_.min_tokens, delta.text)) {
    delta.finish_reason = FinishReason::stop;
  } else if (generated_ == job_.max_tokens) {
    end(FinishReason::length, delta);
  }
  return delta;
}

Delta ChoiceWriter::finish(FinishReason reason) {
  Delta delta{.index = index_};
  end(reason, delta);
  return delta;
}

void ChoiceWriter::end(FinishReason reason, Delta& delta) {
  stop_filter_.finish(delta.text);
  decoder_.finish(delta.text);
  delta.finish_reason = reason;
}

}  // namespace cria
