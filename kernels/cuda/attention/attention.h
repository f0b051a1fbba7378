#pragma once

// Causal attention over the paged cache. Keys are taken in chunks of 128 at fixed positions. Each
// chunk gets a softmax of its own, and chunks are merged in order: in registers by the prefill
// kernel, across blocks by the decode kernel. Both give a query the same bits.

#include <vector_types.h>

#include <cstdint>
#include <numbers>
#include <span>
#include <vector>

#include "kernels/cuda/attention/kv_cache.h"
#include "kernels/cuda/queue.h"
#include "kernels/shapes.h"

namespace cria::cuda {

inline constexpr int kChunkKeys = 128;
inline constexpr int kChunkPages = kChunkKeys / kPageTokens;
inline constexpr int kPrefillRows = 128;
inline constexpr int kNoWindow = 1 << 30;

/// One chunk of the keys that one query token sees: the decode kernel's unit of work.
struct DecodeChunk {
  int32_t token = 0;        ///< The query's index among the step's tokens.
  int32_t length = 0;       ///< How many keys it has, in all its chunks.
  int32_t first_chunk = 0;  ///< Where its chunks start in `AttentionPlan::chunks`.
  int32_t pages[kChunkPages] = {};
};

/// Up to 128 query rows of a sequence: the prefill kernel's unit of work. A query row is one head
/// of one token. The heads that share a key-value head are a group, and their rows are numbered
/// token * group size + head in the group, so that a group reads the keys once.
struct PrefillTile {
  SequenceSpan sequence;
  int32_t first_row = 0;
};

struct AttentionPlan {
  std::vector<DecodeChunk> chunks;
  std::vector<PrefillTile> tiles;

  /// Divides a step's sequences between the two kernels. Up to `max_chunks`, the decode kernel
  /// takes those with one new token, and those with up to `most_queries` after cached ones, such as
  /// a draft: the prefill kernel would walk all of their keys in one block.
  void build(std::span<const SequenceSpan> sequences, std::span<const int32_t> pages, int group,
             int max_chunks, int most_queries);

 private:
  void add_query(int token, int length, const int32_t* table);
};

struct AttentionArguments {
  LayerCache cache;                 ///< Already holds the step's tokens.
  const Bits16* queries = nullptr;  ///< [tokens][heads][head_dim], in the cache's type
  Bits16* out = nullptr;            ///< [tokens][heads][head_dim]
  Dtype out_dtype = Dtype::bf16;
  float exponent_scale = 0;  ///< From `exponent_scale_for`.
  int window = kNoWindow;    ///< A query sees this many keys, its own included.
};

/// For a softmax of scores / `divisor`. The kernels take powers of 2, not of e.
inline float exponent_scale_for(float divisor) { return std::numbers::log2e_v<float> / divisor; }

struct DecodeWork {
  const DecodeChunk* chunks = nullptr;
  const int32_t* count = nullptr;  ///< 1 or more. On the device, so one graph serves any count.
  int most = 0;                    ///< An upper bound on the count.

  float* partial_sums = nullptr;     ///< [chunks][heads][head_dim]
  float2* partial_scales = nullptr;  ///< [chunks][heads] largest score, and sum of weights
  unsigned* counters = nullptr;  ///< [chunks][kv_heads]; zero before the first use, and after each.
};

void decode_attention(const Queue& queue, const AttentionArguments& arguments,
                      const DecodeWork& work);

void prefill_attention(const Queue& queue, const AttentionArguments& arguments,
                       const PrefillTile* tiles, int tile_count, const int32_t* pages);

}  // namespace cria::cuda
