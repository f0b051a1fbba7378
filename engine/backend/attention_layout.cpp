#include "engine/backend/attention_layout.h"

#include <algorithm>

namespace cria {

AttentionLayout::AttentionLayout(const Model& model, const BackendOptions& options)
    : cache(model, options) {
  for (const Attention* block : model.blocks_of<Attention>()) {
    const CacheLayout::Place& place = cache.places[shares.size()];
    Share& share = shares.emplace_back(Share{place, kind_for(*block, place.cache)});
    if (!block->rope) continue;
    const Rotation& rotation = rotation_for(*block->rope, block->heads.head_dim);
    share.first_pair = rotation.first_pair;
    share.pairs = rotation.pairs();
  }
}

int AttentionLayout::kind_for(const Attention& block, const LayerCache& layer) {
  auto kind = std::ranges::find_if(kinds, [&](const Kind& known) {
    return known.cache.shape == block.heads && known.window == block.window;
  });
  if (kind == kinds.end()) kind = kinds.insert(kind, {layer, block.window});
  if (std::ranges::count(kind->tables, layer.table) == 0) kind->tables.push_back(layer.table);
  return static_cast<int>(kind - kinds.begin());
}

const AttentionLayout::Rotation& AttentionLayout::rotation_for(const Rope& rope, int head_dim) {
  const Rotation wanted{rope_frequencies(rope, head_dim), static_cast<float>(rope.attention_factor),
                        pair_count};
  for (const Rotation& known : rotations) {
    if (known.frequencies == wanted.frequencies && known.factor == wanted.factor) return known;
  }
  pair_count += wanted.pairs();
  return rotations.emplace_back(wanted);
}

}  // namespace cria
