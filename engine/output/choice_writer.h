#pragma once

#include <optional>
#include <span>
#include <string>

#include "cria/result.h"
#include "engine/output/reply_parser.h"
#include "engine/output/stop_filter.h"
#include "engine/request/job.h"
#include "tokenizer/stream_decoder.h"

namespace cria {

/// Turns one choice's tokens into the deltas that its caller reads, and decides when it ends. A
/// token passes through the decoder, then the parser, and its text through the stop filter.
class ChoiceWriter {
 public:
  /// `compiled` is the job's grammar, or null. It, `job` and what `context` refers to must outlive
  /// the writer.
  ChoiceWriter(const Job& job, int index, const JobContext& context,
               const grammar::Compiled* compiled);

  /// Overwrites `delta`. `top` starts with the likeliest tokens of the row that chose this one.
  void push(const Sampled& sampled, std::span<const Sampled> top, Delta& delta);

  /// Ends the choice without a further token.
  void finish(FinishReason reason, Delta& delta);

  /// The length of its whole text, if a stop string has ended it.
  [[nodiscard]] std::optional<size_t> cut_at() const {
    return stop_ != nullptr ? std::optional(text_bytes_) : std::nullopt;
  }

 private:
  [[nodiscard]] bool may_stop() const { return generated_ > job_.min_tokens; }
  [[nodiscard]] bool has_its_one_call() const {
    return calls_ > 0 && job_.frame().ends_after_one_call;
  }
  [[nodiscard]] bool is_end(Token token) const;
  void reset(Delta& delta) const;
  void decode(Token token);
  /// Passes `piece_` on. If it `is_last`, so is all that was held back.
  void write_piece(bool is_last, Delta& delta);
  void write_call(const WrittenCall& call, Delta& delta);
  /// Spells or drops the special tokens in it.
  [[nodiscard]] std::string unmarked(std::string_view marked) const;
  void end(FinishReason reason, Delta& delta);

  const Job& job_;
  int index_;
  std::span<const Token> eos_tokens_;
  const tokenizer::Tokenizer& tokenizer_;
  const grammar::Compiled* compiled_;
  tokenizer::StreamDecoder decoder_;
  std::string piece_;  // on its way from the decoder to the filter
  StopFilter stop_filter_;
  size_t text_bytes_ = 0;             // that the filter has passed
  const StopString* stop_ = nullptr;  // that the filter has found
  int generated_ = 0;
  int calls_ = 0;
  bool has_invalid_call_ = false;
  ReplyParser parser_;
};

}  // namespace cria
