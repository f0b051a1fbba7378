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
        layers_(layout.cache_layers),
        half_size_(pages * heads_.page_size()),
        data_(2 * half_size_ * layers_),
        history_(pages * kPageTokens) {}

  [[nodiscard]] LayerCache layer(int index) const {
    Bits16* keys = data_.data() + 2 * half_size_ * index;
    return {heads_, keys, keys + half_size_};
  }

  /// A token id for each cache index.
  [[nodiscard]] int32_t* history() const { return history_.data(); }

  void copy_page(const PageCopy& copy) const {
    const size_t size = heads_.page_size();
    for (int half = 0; half < 2 * layers_; ++half) {
      Bits16* pages = data_.data() + half * half_size_;
      std::copy_n(pages + copy.from * size, size, pages + copy.to * size);
    }
    std::copy_n(&history_[copy.from * kPageTokens], kPageTokens, &history_[copy.to * kPageTokens]);
  }

 private:
  HeadShape heads_;
  int layers_;
  size_t half_size_;     // of one layer's keys, or its values
  Buffer<Bits16> data_;  // [layer][keys, values][page]...
  Buffer<int32_t> history_;
};

}  // namespace cria::cpu
