#pragma once

#include <cstddef>
#include <string_view>

#include "engine/backend/backend.h"

namespace cria {

/// The capacity that the options ask for, before memory is considered.
Capacity wanted_capacity(const ModelConfig& config, const BackendOptions& options,
                         int default_step_tokens);

struct MemoryBudget {
  std::string_view memory;  ///< What it is called in a message, such as "GPU memory on cuda:0".
  size_t free_bytes = 0;
  size_t weight_bytes = 0;
  size_t working_bytes = 0;
  bool on_demand = false;  ///< Whether a page takes memory only once it has been used.
};

/// Shrinks a cache of default size, and the context with it, to fit the budget. Throws, with the
/// figures, if the model and the smallest cache allowed do not fit.
Capacity fit_capacity(Capacity wanted, const ModelConfig& config, const BackendOptions& options,
                      const MemoryBudget& budget);

}  // namespace cria
