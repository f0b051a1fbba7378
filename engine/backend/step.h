#pragma once

#include <cstdint>
#include <vector>

#include "kernels/sampling.h"
#include "kernels/shapes.h"

namespace cria {

/// One forward pass over a ragged batch, and what to do with its logits. A back end applies
/// `copies`, runs every sequence's tokens, and turns row i of the logits into result i.
struct Step {
  std::vector<PageCopy> copies;  ///< No page is both read and written.
  std::vector<int32_t> tokens;   ///< Ids, or `token_in_slot`.
  std::vector<SequenceSpan> sequences;
  std::vector<int32_t> pages;  ///< The sequences' page tables, covering their new tokens too.

  std::vector<int32_t> logit_tokens;  ///< For each row, the index in `tokens` that it follows.
  std::vector<SampleRow> rows;
  std::vector<TokenBias> biases;

  /// Whether the next step may be launched before this one's result has been read.
  bool overlaps = true;

  /// Keeps the vectors' capacity, so that a steady state allocates nothing.
  void clear() {
    copies.clear();
    tokens.clear();
    sequences.clear();
    pages.clear();
    logit_tokens.clear();
    rows.clear();
    biases.clear();
    overlaps = true;
  }
};

struct StepResult {
  std::vector<Sampled> sampled;  ///< [rows]
  /// [rows][kMaxTopLogprobs]; only the entries that a row asked for are meaningful.
  std::vector<Sampled> top_logprobs;
};

}  // namespace cria
