#pragma once

#include <span>

#include "cria/result.h"
#include "engine/decoding/job.h"
#include "engine/decoding/stop_strings.h"
#include "tokenizer/stream_decoder.h"

namespace cria {

/// Turns one choice's tokens into the parts that its caller reads, and decides when it ends.
class ChoiceWriter {
 public:
  /// `job` and what `context` refers to must outlive the writer.
  ChoiceWriter(const Job& job, int index, const JobContext& context);

  /// `top` is the row's share of `StepResult::top_logprobs`.
  Delta push(const Sampled& sampled, std::span<const Sampled> top);

  /// Ends the choice without a further token.
  Delta finish(FinishReason reason);

 private:
  void end(FinishReason reason, Delta& delta);

  const Job& job_;
  int index_;
  std::span<const Token> eos_tokens_;
  tokenizer::StreamDecoder decoder_;
  StopFilter stop_filter_;
  int generated_ = 0;
};

}  // namespace cria
