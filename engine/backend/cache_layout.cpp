#include "engine/backend/cache_layout.h"

#include <algorithm>
#include <map>

#include "cria/error.h"

namespace cria {
namespace {

// Where every layer has a window, one group still keeps every token, for the ids' sake. It gets at
// most one in so many of the layers.
constexpr int kLeastGroupsIfAllSlide = 8;

/// The layers that have one window, laid end to end over slabs.
struct Shelf {
  int slabs = 0;
  size_t filled = 0;  ///< Of the last slab.
  int first_group = 0;
};

/// The most that leave under a tenth of each shelf's pages empty. Fewer would make more page
/// tables.
int slabs_in_page(const std::map<int, Shelf>& shelves) {
  int most = 1;
  for (const auto& [window, shelf] : shelves) most = std::max(most, shelf.slabs);
  if (!shelves.contains(0)) most = std::max(most / kLeastGroupsIfAllSlide, 1);
  const auto is_wasteful = [&](const auto& entry) {
    return 10 * entry.second.slabs <= 9 * round_up(entry.second.slabs, most);
  };
  while (std::ranges::any_of(shelves, is_wasteful)) --most;
  return most;
}

}  // namespace

CacheLayout::CacheLayout(const Model& model, const BackendOptions& options) {
  const std::vector<const Attention*> blocks = model.blocks_of<Attention>();
  if (blocks.empty()) throw Error(ErrorCode::unsupported, "a model needs attention");
  for (const Attention* block : blocks) {
    places.push_back(
        {{block->heads, options.cache_dtype.value_or(options.dtype), options.eight_bit_cache}});
    slab_bytes = std::max(slab_bytes, places.back().cache.page_bytes());
  }

  const int context = options.max_context > 0 ? options.max_context : model.max_context;
  const auto window_of = [&](size_t index) {
    return blocks[index]->window < context ? blocks[index]->window : 0;
  };
  std::map<int, Shelf> shelves;
  for (size_t index = 0; index < places.size(); ++index) {
    Shelf& shelf = shelves[window_of(index)];
    Place& place = places[index];
    if (const std::optional<int> owner = blocks[index]->cache_of) {
      place = places.at(*owner);
      place.is_own = false;
      continue;
    }
    if (shelf.slabs == 0 || shelf.filled + place.cache.page_bytes() > slab_bytes) {
      shelf = {shelf.slabs + 1};
    }
    place.slab = shelf.slabs - 1;
    place.offset = shelf.filled;
    shelf.filled += place.cache.page_bytes();
  }

  slabs = slabs_in_page(shelves);
  for (auto& [window, shelf] : shelves) {
    shelf.first_group = static_cast<int>(windows.size());
    windows.resize(windows.size() + ceil_div(shelf.slabs, slabs), window);
  }
  windows.front() = 0;
  for (size_t index = 0; index < places.size(); ++index) {
    Place& place = places[index];
    place.cache.table = shelves[window_of(index)].first_group + place.slab / slabs;
    place.slab %= slabs;
  }
}

size_t CacheLayout::token_bytes() const {
  size_t bytes = 0;
  for (const Place& place : places) bytes += place.is_own ? place.cache.page_bytes() : 0;
  return bytes / kPageTokens;
}

}  // namespace cria
