#pragma once

#include <memory>

#include "engine/backend/backend.h"
#include "engine/decoding/drafter.h"

namespace cria {

/// Drafts with a smaller model. It samples with the request's own options and random numbers, so
/// the two models choose alike wherever their probabilities are close. `pass_cost` is as in
/// `Drafter`, and `vocab_size` is the draft model's. `backend` must choose only ids that the main
/// model has.
std::unique_ptr<Drafter> make_model_drafter(std::unique_ptr<Backend> backend, int vocab_size,
                                            double pass_cost, bool prefix_cache);

}  // namespace cria
