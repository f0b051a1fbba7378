#pragma once

#include <span>

#include "kernels/routing.h"

namespace cria::cpu {

/// Writes one token's `rule.chosen` choices, the highest logit first, all but their places. `gains`
/// is empty, or multiplies each expert's weight.
void choose_experts(const RoutingRule& rule, const float* logits, std::span<const float> gains,
                    ExpertChoice* choices);

/// Gives each of a step's choices its place, and each place its token. Returns one run for each
/// chosen expert, which it has written to `runs`.
std::span<const ExpertRun> sort_choices(const RoutingRule& rule, std::span<ExpertChoice> choices,
                                        int32_t* place_tokens, ExpertRun* runs);

}  // namespace cria::cpu
