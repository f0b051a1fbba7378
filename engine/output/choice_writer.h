#pragma once

#include <span>
#include <string>

#include "cria/result.h"
#include "engine/output/stop_filter.h"
#include "engine/request/job.h"
#include "tokenizer/stream_decoder.h"

namespace cria {

/// Turns one choice's tokens into the deltas that its caller reads, and decides when it ends.
class ChoiceWriter {
 public:
  /// `job` and what `context` refers to must outlive the writer.
  ChoiceWriter(const Job& job, int index, const JobContext& context);

  /// Overwrites `delta`. `top` starts with the likeliest tokens of the row that chose this one.
  void push(const Sampled& sampled, std::span<const Sampled> top, Delta& delta);

  /// Ends the choice without a further token.
  void finish(FinishReason reason, Delta& delta);

 private:
  [[nodiscard]] bool may_stop() const { return generated_ > job_.min_tokens; }
  [[nodiscard]] bool is_end(Token token) const;
  void reset(Delta& delta) const;
  /// Passes `piece_` through the stop filter, and returns whether that found a stop string.
  bool write_piece(Delta& delta);
  void end(FinishReason reason, Delta& delta);
  [[nodiscard]] FinishReason reason_at_end_token() const;
  [[nodiscard]] FinishReason reason_at_stop_string() const;

  const Job& job_;
  int index_;
  std::span<const Token> eos_tokens_;
  tokenizer::StreamDecoder decoder_;
  std::string piece_;  // on its way from the decoder to the filter
  StopFilter stop_filter_;
  std::string text_;  // all that the filter has passed, kept only under a constraint
  int generated_ = 0;
};

}  // namespace cria
