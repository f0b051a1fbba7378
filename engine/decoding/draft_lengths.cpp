#include "engine/decoding/draft_lengths.h"

#include <cmath>

namespace cria {

AttentionCost context_cost_at(std::span<const ContextCost> costs, int length) {
  AttentionCost sum;
  for (const ContextCost& cost : costs) {
    const int keys = length - oldest_key(length - 1, cost.window);
    sum = {sum.read + keys * cost.read, sum.token + keys * cost.token};
  }
  return sum;
}

void choose_draft_lengths(std::span<DraftWish> wishes, int sequences, double context_cost,
                          int spare, const DraftCosts& costs) {
  const double token_cost = costs.token * (1 + costs.pass);
  double tokens = sequences;
  double time = 1 + sequences * costs.token + context_cost;
  for (int length = 1;; ++length) {
    const double rate = tokens / time;
    double added_time = costs.pass + (length == 1 || costs.pass > 0 ? costs.wait : 0);
    double gain = 0;
    int added = 0;
    for (DraftWish& wish : wishes) {
      if (wish.length != length - 1 || length > wish.most || added == spare) continue;
      const double chance = std::pow(wish.acceptance, length);
      if (chance <= rate * (token_cost + wish.context_cost)) continue;
      wish.length = length;
      gain += chance;
      added_time += token_cost + wish.context_cost;
      ++added;
    }
    if (gain <= rate * added_time) {
      for (DraftWish& wish : wishes) wish.length -= wish.length == length ? 1 : 0;
      return;
    }
    tokens += gain;
    time += added_time;
    spare -= added;
  }
}

}  // namespace cria
