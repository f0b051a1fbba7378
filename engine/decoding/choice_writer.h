#pragma once

#include <span>
#include <string>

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

  /// Overwrites `delta`. `top` is the row's share of `StepResult::top_logprobs`.
  void push(const Sampled& sampled, std::span<const Sampled> top, Delta& delta);

  /// Ends the choice without a further token.
  void finish(FinishReason reason, Delta& delta);

 private:
  [[nodiscard]] bool may_stop() const { return generated_ > job_.min_tokens; }
  [[nodiscard]] bool is_end(Token token) const;
  void reset(Delta& delta) const;
  void end(FinishReason reason, Delta& delta);

  const Job& job_;
  int index_;
  std::span<const Token> eos_tokens_;
  tokenizer::StreamDecoder decoder_;
  std::string piece_;  // on its way from the decoder to the filter
  StopFilter stop_filter_;
  int generated_ = 0;
};

}  // namespace cria
