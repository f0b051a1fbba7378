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
  std::vector<int32_t> table_starts;  ///< See `PageTables`. There is a table for each cache group.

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

  /// Starts a sequence, whose tokens the caller appends, with its table for the first cache group.
  /// Returns where that starts.
  int32_t add_sequence(int position, int token_count, std::span<const int32_t> table) {
    sequences.push_back({static_cast<int32_t>(tokens.size()), token_count, position});
    add_table(table);
    return table_starts.back();
  }

  /// Gives the last sequence its table for the next group, which may leave out its first pages.
  void add_table(std::span<const int32_t> table, int left_out = 0) {
    table_starts.push_back(static_cast<int32_t>(pages.size()) - left_out);
    pages.insert(pages.end(), table.begin(), table.end());
  }

  [[nodiscard]] PageTables tables(int groups) const {
    return {pages.data(), table_starts.data(), groups};
  }

  /// Writes each token's cache index in each group, as [groups][stride].
  void locate_tokens(int groups, int32_t* indices, size_t stride) const {
    for (int group = 0; group < groups; ++group, indices += stride) {
      for (int nth = 0; const SequenceSpan& sequence : sequences) {
        for (int i = 0; i < sequence.token_count; ++i) {
          indices[sequence.first_token + i] =
              tables(groups).cache_index(nth, group, sequence.position + i);
        }
        ++nth;
      }
    }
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
    table_starts.clear();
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
