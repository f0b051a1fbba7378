#pragma once

#include <algorithm>
#include <cstdint>

#include "engine/backend/cache_layout.h"
#include "kernels/cpu/buffer.h"

namespace cria::cpu {

/// Every layer's keys and values, and the ids of the cached tokens, which the penalties read.
class KvCache {
 public:
  KvCache(const CacheLayout& layout, size_t pages)
      : slab_bytes_(layout.slab_bytes),
        page_stride_(round_to_odd_lines(layout.slabs * slab_bytes_)),
        data_(pages * page_stride_),
        history_(pages * kPageTokens) {
    data_.prefer_huge_pages();
  }

  [[nodiscard]] LayerCache layer(const CacheLayout::Place& place) const {
    LayerCache cache = place.cache;
    cache.data = data_.data() + place.slab * slab_bytes_ + place.offset;
    cache.page_stride = page_stride_;
    return cache;
  }

  /// A token id for each cache index.
  [[nodiscard]] int32_t* history() const { return history_.data(); }

  void copy_page(const PageCopy& copy) const {
    std::copy_n(&data_[copy.from * page_stride_], page_stride_, &data_[copy.to * page_stride_]);
    std::copy_n(&history_[copy.from * kPageTokens], kPageTokens, &history_[copy.to * kPageTokens]);
  }

 private:
  /// So that one head's pages do not all fall in the same sets of the processor's caches.
  static size_t round_to_odd_lines(size_t bytes) {
    constexpr size_t kLine = 64;
    return (bytes / kLine | 1) * kLine;
  }

  size_t slab_bytes_;
  size_t page_stride_;
  Buffer<std::byte> data_;  // [page][slab], so that the pages in use are one run of memory
  Buffer<int32_t> history_;
};

}  // namespace cria::cpu
