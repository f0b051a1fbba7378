#pragma once

#include <memory>

#include "engine/backend/backend.h"
#include "engine/decoding/drafter.h"

namespace cria {

/// Drafts with a smaller model, which draws with the request's own options and noise, so that the
/// two agree wherever their odds are close. `pass_cost` is as in `Drafter`.
std::unique_ptr<Drafter> make_model_drafter(std::unique_ptr<Backend> backend, int vocab_size,
                                            double pass_cost);

}  // namespace cria
