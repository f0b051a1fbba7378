#pragma once

// What the kernels of both back ends know of a step (one forward pass of a batch) and of the paged
// key-value cache.

#include <cstddef>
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

/// Stands in for an input token that the host has not read yet: the last one that the sampler chose
/// for the sequence in this slot, which is its place in the batch.
CRIA_HOST_DEVICE constexpr int32_t token_in_slot(int slot) { return -1 - slot; }

/// The id of an input that may be a `token_in_slot`.
CRIA_HOST_DEVICE inline int32_t resolve_token(int32_t input, const int32_t* slot_tokens) {
  return input >= 0 ? input : slot_tokens[-1 - input];
}

struct HeadShape {
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;

  bool operator==(const HeadShape&) const = default;

  /// Query heads that share one key-value head.
  [[nodiscard]] CRIA_HOST_DEVICE int group() const { return heads / kv_heads; }
  [[nodiscard]] CRIA_HOST_DEVICE int q_width() const { return heads * head_dim; }
  [[nodiscard]] CRIA_HOST_DEVICE int kv_width() const { return kv_heads * head_dim; }
  [[nodiscard]] CRIA_HOST_DEVICE int qkv_width() const { return q_width() + 2 * kv_width(); }

  /// Elements of a layer's keys, or of its values, in one page.
  [[nodiscard]] CRIA_HOST_DEVICE size_t page_size() const {
    return static_cast<size_t>(kPageTokens) * kv_width();
  }
  /// Where one head's share of a page starts: the layout is [page][head][...].
  [[nodiscard]] CRIA_HOST_DEVICE size_t page_offset(int page, int kv_head) const {
    return (static_cast<size_t>(page) * kv_heads + kv_head) * kPageTokens * head_dim;
  }
};

/// One sequence's share of a step's ragged batch.
struct SequenceSpan {
  int32_t first_token = 0;  ///< Where its tokens start among the step's.
  int32_t token_count = 0;
  int32_t position = 0;    ///< Of its first token; all earlier ones are in the cache.
  int32_t first_page = 0;  ///< Where its page table starts among the step's pages.
};

struct PageCopy {
  int32_t from = 0;
  int32_t to = 0;
};

}  // namespace cria
