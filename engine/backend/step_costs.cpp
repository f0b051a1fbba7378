#include "engine/backend/step_costs.h"

#include <algorithm>

#include "engine/backend/cache_layout.h"

namespace cria {

std::vector<ContextCost> context_costs(const Model& model, const BackendOptions& options,
                                       double flops_per_byte) {
  const CacheLayout layout(model, options);
  const auto weight_bytes = static_cast<double>(model.active_bytes());
  std::vector<ContextCost> costs;
  for (size_t index = 0; const Attention* block : model.blocks_of<Attention>()) {
    auto cost = std::ranges::find(costs, block->window, &ContextCost::window);
    if (cost == costs.end()) cost = costs.insert(cost, {block->window});
    const auto page_bytes = static_cast<double>(layout.places[index++].cache.page_bytes());
    cost->read += page_bytes / kPageTokens / weight_bytes;
    cost->token += 4.0 * block->heads.q_width() / flops_per_byte / weight_bytes;
  }
  return costs;
}

double expert_token_cost(const Model& model) {
  // An estimate, for a draft of a few tokens, which have some experts in common.
  constexpr double kNewShare = 0.65;
  return kNewShare * static_cast<double>(model.chosen_expert_bytes()) /
         static_cast<double>(model.active_bytes());
}

}  // namespace cria
