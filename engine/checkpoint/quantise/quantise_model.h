#pragma once

#include <string_view>

#include "engine/model/model.h"

namespace cria {

/// Swaps the model's matrices for ones that are quantised as they are read. `quantize` is the
/// engine's option, and if it is empty nothing changes. This reads no weight.
void quantise_model(Model& model, std::string_view quantize);

}  // namespace cria
