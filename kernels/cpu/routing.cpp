#include "kernels/cpu/routing.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "kernels/sampling.h"

namespace cria::cpu {

void choose_experts(const RoutingRule& rule, const float* logits, std::span<const float> gains,
                    ExpertChoice* choices) {
  RankKey keys[kMaxExperts];
  for (int expert = 0; expert < rule.experts; ++expert) {
    keys[expert] = rank_key(logits[expert], expert);
  }
  std::partial_sort(keys, keys + rule.chosen, keys + rule.experts, std::greater());
  const auto mass_of = [&](int rank) { return std::exp(logit_of(keys[rank]) - logit_of(keys[0])); };
  float total = 0;
  for (int rank = 0; rank < (rule.renormalises ? rule.chosen : rule.experts); ++rank) {
    total += mass_of(rank);
  }
  for (int rank = 0; rank < rule.chosen; ++rank) {
    const int expert = token_of(keys[rank]);
    choices[rank] = {expert, 0, (gains.empty() ? 1 : gains[expert]) * (mass_of(rank) / total)};
  }
}

std::span<const ExpertRun> sort_choices(const RoutingRule& rule, std::span<ExpertChoice> choices,
                                        int32_t* place_tokens, ExpertRun* runs) {
  std::array<int32_t, kMaxExperts> next_places{};  // first, each expert's count
  for (const ExpertChoice& choice : choices) ++next_places[choice.expert];
  ExpertRun* end = runs;
  for (int32_t expert = 0, first = 0; expert < rule.experts; ++expert) {
    const int32_t count = next_places[expert];
    if (count > 0) *end++ = {expert, first, count};
    next_places[expert] = first;
    first += count;
  }
  for (int index = 0; ExpertChoice& choice : choices) {
    choice.place = next_places[choice.expert]++;
    place_tokens[choice.place] = index++ / rule.chosen;
  }
  return {runs, end};
}

}  // namespace cria::cpu
