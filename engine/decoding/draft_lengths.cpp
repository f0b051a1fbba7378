#include "engine/decoding/draft_lengths.h"

#include <cmath>

namespace cria {

void choose_draft_lengths(std::span<DraftWish> wishes, int sequences, int spare,
                          const DraftCosts& costs) {
  const double token_cost = costs.token * (1 + costs.pass);
  double tokens = sequences;
  double time = 1 + sequences * costs.token;
  for (int length = 1;; ++length) {
    const double rate = tokens / time;
    const double overhead = costs.pass + (length == 1 || costs.pass > 0 ? costs.wait : 0);
    double gain = 0;
    int added = 0;
    for (DraftWish& wish : wishes) {
      if (wish.length != length - 1 || length > wish.most || added == spare) continue;
      const double chance = std::pow(wish.acceptance, length);
      if (chance <= rate * token_cost) continue;
      wish.length = length;
      gain += chance;
      ++added;
    }
    const double added_time = overhead + added * token_cost;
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
