#pragma once

// Causal attention over the paged cache, in one launch for any step. It follows an `AttentionPlan`:
// a team is a thread block for each key-value head. Keys and values are [token][dimension] within
// their halves of a page.

#include <vector_types.h>

#include <cstddef>
#include <cstdint>

#include "kernels/attention/layer_cache.h"
#include "kernels/attention/plan.h"
#include "kernels/cuda/meeting.h"
#include "kernels/cuda/queue.h"

namespace cria::cuda {

/// An `AttentionPlan` in device memory. This is there too, so that one graph serves every plan.
struct DevicePlan {
  PageTables tables;
  const AttentionQuery* queries = nullptr;
  const AttentionPiece* pieces = nullptr;
  const int32_t* team_starts = nullptr;
  const AttentionMerge* merges = nullptr;
  int teams = 0;
  int merge_count = 0;
};

/// How the kernel fills this device, for one shape of cache.
struct AttentionGrid {
  int teams = 1;  ///< As many as can be resident at once.
  /// One for each key-value head, or several if its query heads outnumber a block's rows.
  int team_blocks = 1;
  int tile_tokens = 1;
  int stages = 0;
  size_t shared_bytes = 0;
  size_t block_floats = 0;  ///< See `AttentionWorkspace::earlier_segments`.
};

/// Reads the cache's shape and types, and not its data.
AttentionGrid attention_grid(const Queue& queue, const LayerCache& cache);

struct AttentionWorkspace {
  float* partial_sums = nullptr;                ///< [partials][heads][head_dim]
  PartialSoftmax* partial_softmaxes = nullptr;  ///< [partials][heads]
  float* earlier_segments = nullptr;  ///< [blocks][block_floats] sums that registers cannot hold
  Meeting* meetings = nullptr;        ///< [kv_heads]
};

struct AttentionArguments {
  LayerCache cache;                 ///< Already holds the step's tokens.
  const Bits16* queries = nullptr;  ///< [tokens][heads][head_dim], in the cache's `dtype`
  Bits16* out = nullptr;            ///< [tokens][heads][head_dim]
  Dtype out_dtype = Dtype::bf16;
  ScoreRule rule;
  int window = 0;
  const DevicePlan* plan = nullptr;  ///< No kernel writes it.
  AttentionWorkspace workspace;
};

/// The plan has at least one team and at most `teams`, which is within the grid's.
void attention(const Queue& queue, const AttentionGrid& grid, int teams,
               const AttentionArguments& arguments);

}  // namespace cria::cuda
