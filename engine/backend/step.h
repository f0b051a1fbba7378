#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/pooling.h"
#include "kernels/sampling.h"
#include "kernels/shapes.h"

namespace cria {

/// With the token before it, a draft is no longer than a page.
inline constexpr int kMaxDraftTokens = kPageTokens - 1;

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
  int candidate_count = 0;  ///< Of all its beam searches.

  // For an embedding model, whose rows are not sampled: row i gives the embedding of text i.
  std::vector<PagePiece> pieces;
  std::vector<PooledText> texts;

  int mask_count = 0;
  /// [mask_count][mask_words]. Written last, while the forward pass runs.
  std::vector<uint32_t> masks;

  /// Whether the next step may be launched before this one's result has been read.
  bool overlaps = true;

  /// Starts a sequence, whose tokens the caller appends. Returns where its page table starts.
  int32_t add_sequence(int position, int token_count, std::span<const int32_t> table) {
    const auto first_page = static_cast<int32_t>(pages.size());
    sequences.push_back({static_cast<int32_t>(tokens.size()), token_count, position, first_page});
    pages.insert(pages.end(), table.begin(), table.end());
    return first_page;
  }

  /// Asks for the logits after the last token so far.
  SampleRow& add_row(const SampleRow& row) {
    logit_tokens.push_back(static_cast<int32_t>(tokens.size()) - 1);
    return rows.emplace_back(row);
  }

  /// Keeps the vectors' capacity, so that a steady state allocates nothing.
  void clear() {
    copies.clear();
    tokens.clear();
    sequences.clear();
    pages.clear();
    logit_tokens.clear();
    rows.clear();
    biases.clear();
    pieces.clear();
    texts.clear();
    candidate_count = mask_count = 0;
    overlaps = true;
  }
};

struct StepResult {
  std::vector<Sampled> sampled;  ///< [rows]
  /// [rows][kMaxTopLogprobs]; only the entries that a row asked for are meaningful.
  std::vector<Sampled> top_logprobs;
  std::vector<BeamCandidate> candidates;
  /// [texts][embedding_stride], in place of the above; only a text's `dimensions` are meaningful.
  std::vector<float> embeddings;
  size_t embedding_stride = 0;
};

}  // namespace cria
