#pragma once

// What the kernels of both back ends know of a step (one forward pass of a batch) and of the paged
// key-value cache.

#include <cstdint>

#ifdef __CUDACC__
#define CRIA_HOST_DEVICE __host__ __device__
#else
#define CRIA_HOST_DEVICE
#endif

namespace cria {

CRIA_HOST_DEVICE constexpr int ceil_div(int value, int divisor) {
  return (value + divisor - 1) / divisor;
}
CRIA_HOST_DEVICE constexpr int round_up(int value, int multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// Tokens in a page of the key-value cache.
inline constexpr int kPageTokens = 16;

/// A token's place in the cache, counted in tokens. `pages` is its sequence's page table.
CRIA_HOST_DEVICE inline int cache_index(const int32_t* pages, int position) {
  return pages[position / kPageTokens] * kPageTokens + position % kPageTokens;
}

/// The earliest key that a query sees through a window of so many keys, its own included. A window
/// of 0 is none.
CRIA_HOST_DEVICE constexpr int oldest_key(int position, int window) {
  return window > 0 && position >= window ? position + 1 - window : 0;
}

/// Stands in for an input token that the host has not read yet: the last one that the sampler chose
/// for the sequence in this slot, which is its place in the batch.
CRIA_HOST_DEVICE constexpr int32_t token_in_slot(int slot) { return -1 - slot; }

/// The id of an input that may be a `token_in_slot`.
CRIA_HOST_DEVICE inline int32_t resolve_token(int32_t input, const int32_t* slot_tokens) {
  return input >= 0 ? input : slot_tokens[-1 - input];
}

inline constexpr int kHeadDimStep = 16;
inline constexpr int kMaxHeadDim = 512;

struct HeadShape {
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;  ///< A multiple of `kHeadDimStep`, up to `kMaxHeadDim`.

  bool operator==(const HeadShape&) const = default;

  /// Query heads that share one key-value head.
  [[nodiscard]] CRIA_HOST_DEVICE int group() const { return heads / kv_heads; }
  [[nodiscard]] CRIA_HOST_DEVICE int q_width() const { return heads * head_dim; }
  [[nodiscard]] CRIA_HOST_DEVICE int kv_width() const { return kv_heads * head_dim; }
  [[nodiscard]] CRIA_HOST_DEVICE int qkv_width() const { return q_width() + 2 * kv_width(); }
};

/// One sequence's share of a step's ragged batch.
struct SequenceSpan {
  int32_t first_token = 0;  ///< Where its tokens start among the step's.
  int32_t token_count = 0;
  int32_t position = 0;  ///< Of its first token; all earlier ones are in the cache.
};

/// A step's page tables. Every sequence has `count` of them, each for some of the layers. A table
/// for layers with a sliding window may leave out the pages behind it.
struct PageTables {
  const int32_t* pages = nullptr;
  const int32_t* starts = nullptr;  ///< [sequences][count] where page 0 is, or would be, in `pages`
  int count = 1;

  [[nodiscard]] CRIA_HOST_DEVICE const int32_t& page(int sequence, int table, int index) const {
    return pages[starts[sequence * count + table] + index];
  }
  [[nodiscard]] CRIA_HOST_DEVICE int cache_index(int sequence, int table, int position) const {
    return page(sequence, table, position / kPageTokens) * kPageTokens + position % kPageTokens;
  }
};

struct PageCopy {
  int32_t from = 0;
  int32_t to = 0;
};

}  // namespace cria
