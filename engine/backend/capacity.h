#pragma once

#include <cstddef>
#include <string_view>

#include "engine/backend/backend.h"

namespace cria {

inline constexpr int kMaxKvTokens = 1 << 28;
inline constexpr int kDefaultKvTokens = 65536;

/// Keys and values of every layer, and the token ids that the penalties read.
size_t page_bytes_of(const ModelConfig& config);

/// The capacity that the options ask for, before memory is considered.
Capacity wanted_capacity(const ModelConfig& config, const BackendOptions& options,
                         int default_step_tokens, int default_kv_tokens = kDefaultKvTokens);

struct MemoryBudget {
  std::string_view memory;  ///< What it is called in a message, such as "GPU memory on cuda:0".
  size_t free_bytes = 0;
  size_t weight_bytes = 0;
  size_t working_bytes = 0;
  bool on_demand = false;    ///< Whether a page takes memory only once it has been used.
  double cache_share = 0.5;  ///< Of what the model leaves free, for a cache of default size.
};

/// Shrinks a cache of default size, and the context with it, to fit the budget. Throws, with the
/// figures, if the model and the smallest cache allowed do not fit.
Capacity fit_capacity(Capacity wanted, const ModelConfig& config, const BackendOptions& options,
                      const MemoryBudget& budget);

}  // namespace cria
