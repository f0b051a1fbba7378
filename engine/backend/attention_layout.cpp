#include "engine/backend/attention_layout.h"

#include <algorithm>

#include "cria/error.h"

namespace cria {

AttentionLayout::AttentionLayout(const Model& model) {
  const std::vector<const Attention*> blocks = model.blocks_of<Attention>();
  const auto differs = [&](const Attention* block) { return block->heads != blocks[0]->heads; };
  if (blocks.empty() || std::ranges::any_of(blocks, differs)) {
    throw Error(ErrorCode::unsupported, "a model needs attention with the same heads throughout");
  }
  heads = blocks.front()->heads;
  cache_layers = static_cast<int>(blocks.size());
  for (const Attention* block : blocks) {
    if (std::ranges::count(ropes, block->rope) == 0) ropes.push_back(block->rope);
  }
}

int AttentionLayout::rope_index(const Attention& block) const {
  return static_cast<int>(std::ranges::find(ropes, block.rope) - ropes.begin());
}

}  // namespace cria
