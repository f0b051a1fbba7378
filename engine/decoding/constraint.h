#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/decoding/parsed_output.h"

namespace cria {

/// Holds one output to its job's token rules, grammar and budget for reasoning. Where the grammar
/// binds, it can end only if that is complete; `min_tokens` and `ignore_eos` put the end off while
/// the grammar can go on.
///
/// Whether a row has a mask is settled before the token before it is known. So free text has masks
/// too, which allow all but the tokens that run through a marker into what the grammar forbids.
class Constraint {
 public:
  /// `compiled` is the job's grammar, or null. All three must outlive the constraint.
  Constraint(const Job& job, const tokenizer::Tokenizer& tokenizer,
             const grammar::Compiled* compiled);

  /// Only notes the token. `write_masks` matches it, while the device runs a forward pass.
  void push(Token token) { output_.push(token); }

  /// Takes back the last tokens pushed.
  void rewind(int tokens);

  /// Writes the mask for the next token, and one for the token after each of `draft`. Where the
  /// draft leaves the grammar or the deadline passes, the rest allow nothing. False if not even the
  /// first was written in time; it may then be called again.
  bool write_masks(std::span<const Token> draft, std::span<uint32_t> masks,
                   ThreadClock::time_point deadline);

  /// How an output ends that stops with `last`, which has not been pushed: with `stop` if its text
  /// meets the grammar, else with `invalid`. `cut_at` is that text's length if a stop string ended
  /// it.
  FinishReason judge_stop(Token last, std::optional<size_t> cut_at);

 private:
  /// False at a token that the grammar refuses.
  bool catch_up();
  /// Takes the matcher back to the end of this many tokens, if it is further.
  void unmatch(size_t tokens);
  void write_mask(std::span<uint32_t> mask, grammar::Effort effort);
  void write_free_mask(std::span<uint32_t> mask);
  void write_bound_mask(std::span<uint32_t> mask, grammar::Effort effort);
  const std::vector<Token>& overruns();
  void validate(grammar::Effort effort);
  bool matches_up_to(size_t bytes, Token last);

  const Job* job_;
  const tokenizer::Tokenizer* tokenizer_;
  const grammar::Compiled* compiled_;
  std::optional<grammar::Matcher> matcher_;
  ParsedOutput output_;
  size_t matched_ = 0;  // the tokens of `output_` that the matcher has taken
  // By the output's length, wherever a mask has allowed it to end: whether it passes the schema.
  std::vector<bool> passes_;
  // By the parser's phase and what it holds of a marker.
  std::map<std::pair<ReplyParser::Phase, std::string>, std::vector<Token>> overruns_;
};

}  // namespace cria
