#pragma once

#include "kernels/dtype.h"
#include "kernels/shapes.h"

namespace cria::cpu {

/// One layer's cache, in f16. Keys are transposed so that a vector holds one dimension of several
/// tokens, and a score needs no sum across lanes.
struct LayerCache {
  HeadShape shape;
  Bits16* keys = nullptr;    ///< A page is [kv_head][head_dim][kPageTokens].
  Bits16* values = nullptr;  ///< A page is [kv_head][kPageTokens][head_dim].
  size_t page_stride = shape.page_size();

  [[nodiscard]] size_t offset_of(int page, int kv_head) const {
    return page * page_stride + shape.page_offset(0, kv_head);
  }

  /// Stores a token at a cache index. `key` and `value` are [kv_heads][head_dim].
  void write(int index, const float* key, const float* value) const {
    const int token = index % kPageTokens;
    for (int head = 0; head < shape.kv_heads; ++head) {
      const size_t page = offset_of(index / kPageTokens, head);
      for (int dim = 0; dim < shape.head_dim; ++dim) {
        keys[page + dim * kPageTokens + token] = narrow_f16(*key++);
        values[page + token * shape.head_dim + dim] = narrow_f16(*value++);
      }
    }
  }
};

}  // namespace cria::cpu
