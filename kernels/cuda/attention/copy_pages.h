#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/queue.h"
#include "kernels/shapes.h"

namespace cria::cuda {

/// The whole cache. A page is cut into slabs of one or a few layers, and the same slab of every
/// page lies together, so that a layer's attention needs few address translations.
struct KvCache {
  int slabs = 0;
  size_t slab_bytes = 0;
  int pages = 0;
  std::byte* data = nullptr;   ///< [slabs][pages][slab_bytes]
  int32_t* history = nullptr;  ///< [pages][kPageTokens] token ids

  [[nodiscard]] CRIA_HOST_DEVICE std::byte* slab(int index, int page) const {
    return data + (static_cast<size_t>(index) * pages + page) * slab_bytes;
  }
};

/// Copies each page's keys, values and token ids.
void copy_pages(const Queue& queue, const KvCache& cache, const PageCopy* copies, int count);

}  // namespace cria::cuda
