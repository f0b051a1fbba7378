#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "engine/model/blocks.h"

namespace cria {

/// Blocks that run in order.
using Layer = std::vector<Block>;

/// What a model computes, as plain data. Its tensors are located, and have not been read.
struct Model {
  std::string architecture;  ///< The `model_type`. It is only for show: the blocks say it all.
  std::string file_format;   ///< Also only for show.
  int max_context = 0;
  int long_context = 0;  ///< If it is above `max_context`, `use_long_context` reaches it.
  Embedding embedding;
  std::vector<Layer> layers;
  Head head;

  [[nodiscard]] int vocab_size() const { return embedding.tokens.rows; }
  [[nodiscard]] int hidden_size() const { return embedding.tokens.columns; }
  [[nodiscard]] int layer_count() const { return static_cast<int>(layers.size()); }
  [[nodiscard]] bool tied() const { return head.weight.empty(); }

  template <class Visit>
  void for_each_layer_block(const Visit& visit) const {
    for (const Layer& layer : layers) {
      for (const Block& block : layer) std::visit(visit, block);
    }
  }

  /// Those of the layers, after the embedding and before the head.
  template <class Visit>
  void for_each_block(const Visit& visit) const {
    visit(embedding);
    for_each_layer_block(visit);
    visit(head);
  }

  template <class Kind>
  [[nodiscard]] std::vector<const Kind*> blocks_of() const {
    std::vector<const Kind*> found;
    for (const Layer& layer : layers) {
      for (const Block& block : layer) {
        if (const Kind* wanted = std::get_if<Kind>(&block)) found.push_back(wanted);
      }
    }
    return found;
  }

  /// Changes to LongRoPE's long factors, at every position.
  void use_long_context();

  /// Every matrix, once.
  [[nodiscard]] std::vector<const Tensor*> matrices() const;
  [[nodiscard]] int64_t parameters() const;
  /// What the weights take once they are loaded.
  [[nodiscard]] size_t weight_bytes() const;
  /// Of those, about what a lone token reads: not the other experts, nor a table's other rows.
  [[nodiscard]] size_t active_bytes() const;
  /// The part of that which is in the chosen experts.
  [[nodiscard]] size_t chosen_expert_bytes() const;
  /// The most experts, and the most chosen, of any block. Both are 0 in a dense model.
  [[nodiscard]] RoutingRule widest_routing() const;
  /// Whether any matrix is.
  [[nodiscard]] bool quantised() const;
};

}  // namespace cria
