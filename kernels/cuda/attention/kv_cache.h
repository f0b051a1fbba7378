#pragma once

#include <cstdint>

#include "kernels/cuda/queue.h"
#include "kernels/dtype.h"
#include "kernels/shapes.h"

namespace cria::cuda {

/// One layer's cache.
struct LayerCache {
  HeadShape shape;
  Bits16* keys = nullptr;    ///< [page][kv_head][kPageTokens][head_dim]
  Bits16* values = nullptr;  ///< Likewise.
  Dtype dtype = Dtype::bf16;
};

struct KvCache {
  HeadShape shape;
  Dtype dtype = Dtype::bf16;
  int layers = 0;
  int pages = 0;
  Bits16* data = nullptr;      ///< [layer][keys, values][page]...
  int32_t* history = nullptr;  ///< [page][kPageTokens] token ids

  /// Elements in half of one layer's cache: its keys, or its values.
  [[nodiscard]] CRIA_HOST_DEVICE size_t half_size() const { return pages * shape.page_size(); }

  [[nodiscard]] LayerCache layer(int index) const {
    Bits16* keys = data + 2 * half_size() * index;
    return {shape, keys, keys + half_size(), dtype};
  }
};

/// Copies each page's keys and values in every layer, and its token ids.
void copy_pages(const Queue& queue, const KvCache& cache, const PageCopy* copies, int count);

}  // namespace cria::cuda
