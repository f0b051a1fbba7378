#pragma once

#include <optional>
#include <vector>

#include "engine/model/model.h"

namespace cria {

/// What a model's attention blocks share: one cache, and a step's rotations.
struct AttentionLayout {
  /// Throws unless there are such blocks, all with the same heads.
  explicit AttentionLayout(const Model& model);

  /// The place of a block's RoPE in `ropes`.
  [[nodiscard]] int rope_index(const Attention& block) const;

  HeadShape heads;
  int cache_layers = 0;                    ///< One for each block, in their order.
  std::vector<std::optional<Rope>> ropes;  ///< Distinct. An unset one is for blocks with no RoPE.
};

}  // namespace cria
