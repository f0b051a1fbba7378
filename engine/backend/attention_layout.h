#pragma once

#include <vector>

#include "engine/backend/cache_layout.h"

namespace cria {

/// What a model's attention blocks share: the cache, and a step's plans and rotations.
struct AttentionLayout {
  /// Blocks with the same heads and window, for which a step has one plan.
  struct Kind {
    LayerCache cache;  ///< Only for its shape and types.
    int window = 0;
    std::vector<int> tables;  ///< The cache groups that its blocks are in.
  };

  /// A RoPE, for one size of head.
  struct Rotation {
    std::vector<float> frequencies;  ///< One for each pair of dimensions that turns.
    float factor = 1;                ///< Of the cosines and sines.
    int first_pair = 0;              ///< Where its pairs start among those of all.

    [[nodiscard]] int pairs() const { return static_cast<int>(frequencies.size()); }
  };

  /// What one block uses of the above.
  struct Share {
    CacheLayout::Place place;
    int kind = 0;
    int first_pair = 0;
    int pairs = 0;  ///< 0 with no RoPE.
  };

  AttentionLayout(const Model& model, const BackendOptions& options);

  CacheLayout cache;
  std::vector<Kind> kinds;
  std::vector<Rotation> rotations;
  int pair_count = 0;         ///< Of all the rotations.
  std::vector<Share> shares;  ///< One for each block, in their order.

 private:
  int kind_for(const Attention& block, const LayerCache& layer);
  const Rotation& rotation_for(const Rope& rope, int head_dim);
};

}  // namespace cria
