#pragma once

#include <cstddef>
#include <vector>

#include "engine/backend/backend.h"
#include "kernels/attention/layer_cache.h"

namespace cria {

/// Where each attention block keeps its keys and values.
///
/// All pages are one size and come from one pool, since the share that windowed layers need depends
/// on the load. A *cache group* is as many layers with the same window as fill a page, and a
/// sequence has a page table for each group. So a model with 8 full and 40 windowed layers has six
/// groups, and most have one. A page is cut into equal *slabs*, each the size of the largest
/// layer's share.
struct CacheLayout {
  struct Place {
    LayerCache cache;  ///< With no data yet. Its `table` is the group.
    int slab = 0;
    size_t offset = 0;   ///< Within the slab.
    bool is_own = true;  ///< False if the block only reads an earlier one's.
  };

  CacheLayout(const Model& model, const BackendOptions& options);

  /// With the ids of its tokens.
  [[nodiscard]] size_t page_bytes() const {
    return slabs * slab_bytes + kPageTokens * sizeof(int32_t);
  }
  /// A token's keys and values in every layer.
  [[nodiscard]] size_t token_bytes() const;

  std::vector<Place> places;  ///< One for each block, in their order.
  std::vector<int> windows;   ///< As in `Capacity`.
  size_t slab_bytes = 0;
  int slabs = 0;  ///< In a page.
};

}  // namespace cria
