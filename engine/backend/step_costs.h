#pragma once

// Estimates of what adds to the time of a step, by which drafts are sized.

#include <vector>

#include "engine/backend/backend.h"

namespace cria {

/// For `BackendInfo`, on a device that does so many flops of attention in the time to read a byte.
std::vector<ContextCost> context_costs(const Model& model, const BackendOptions& options,
                                       double flops_per_byte);

/// What a token adds to `BackendInfo::token_cost` by choosing experts that no other has.
double expert_token_cost(const Model& model);

}  // namespace cria
