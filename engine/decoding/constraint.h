#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/request/job.h"

namespace cria {

/// Holds one output to its job's grammar, and lets it end only where the grammar is complete.
/// `min_tokens` and `ignore_eos` put the end off while the grammar can go on.
class Constraint {
 public:
  /// The job's grammar must be compiled; throws if that failed.
  explicit Constraint(const Job& job) : job_(&job), matcher_(job.matcher.get()) {}

  /// Only notes the token. `write_masks` matches it, while the device runs a forward pass.
  void push(Token token) { unmatched_.push_back(token); }

  /// Takes back the last tokens pushed.
  void rewind(int tokens);

  /// Writes the mask for the next token, and one for the token after each of `draft`. Where the
  /// draft leaves the grammar or is too slow to match, the rest allow nothing.
  void write_masks(std::span<const Token> draft, std::span<uint32_t> masks);

 private:
  void write_mask(int generated, std::span<uint32_t> mask);

  const Job* job_;
  grammar::Matcher matcher_;
  int matched_ = 0;
  std::vector<Token> unmatched_;
};

}  // namespace cria
