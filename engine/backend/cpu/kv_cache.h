#pragma once

#include <algorithm>
#include <cstdint>

#include "engine/backend/attention_layout.h"
#include "kernels/cpu/attention/kv_cache.h"
#include "kernels/cpu/buffer.h"

namespace cria::cpu {

/// Every layer's keys and values, and the ids of the cached tokens, which the penalties read.
class KvCache {
 public:
  KvCache(const AttentionLayout& layout, size_t pages)
      : heads_(layout.heads),
        page_stride_(2 * heads_.page_size() * layout.cache_layers + heads_.page_offset(0, 1)),
        data_(pages * page_stride_),
        history_(pages * kPageTokens) {
    data_.prefer_huge_pages();
  }

  [[nodiscard]] LayerCache layer(int index) const {
    Bits16* keys = data_.data() + 2 * heads_.page_size() * index;
    return {heads_, keys, keys + heads_.page_size(), page_stride_};
  }

  /// A token id for each cache index.
  [[nodiscard]] int32_t* history() const { return history_.data(); }

  void copy_page(const PageCopy& copy) const {
    std::copy_n(&data_[copy.from * page_stride_], page_stride_, &data_[copy.to * page_stride_]);
    std::copy_n(&history_[copy.from * kPageTokens], kPageTokens, &history_[copy.to * kPageTokens]);
  }

 private:
  HeadShape heads_;
  // With one head's share to spare, so that a head's pages do not all fall in the same cache sets.
  size_t page_stride_;
  Buffer<Bits16>
      data_;  // [page][layer][keys, values]..., so the pages in use are one run of memory
  Buffer<int32_t> history_;
};

}  // namespace cria::cpu
