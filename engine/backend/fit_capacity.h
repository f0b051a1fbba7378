#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

#include "engine/backend/backend.h"

namespace cria {

inline constexpr int kMaxKvTokens = 1 << 28;
inline constexpr int kDefaultKvTokens = 65536;
inline constexpr int kDefaultGpuStepTokens = 2048;

/// The capacity that the options ask for, before memory is considered.
Capacity wanted_capacity(const Model& model, const BackendOptions& options, int default_step_tokens,
                         int default_kv_tokens = kDefaultKvTokens);

/// The context for which weights make way: the stated one, or else a modest one, since each byte of
/// the cache keeps one of theirs off the card.
int offload_context(const Model& model, int max_context);

/// `options`, with a cache that just reaches that context unless they state its size.
BackendOptions with_offload_cache(const Model& model, BackendOptions options);

/// The context shrinks with the cache.
void resize_cache(Capacity& capacity, int pages);

struct MemoryBudget {
  std::string_view memory;  ///< What it is called in a message, such as "GPU memory on cuda:0".
  size_t free_bytes = 0;
  size_t weight_bytes = 0;
  std::function<size_t(const Capacity&)> working_bytes;
  bool on_demand = false;    ///< Whether a page takes memory only once it has been used.
  double cache_share = 0.5;  ///< Of what the model leaves free, for a cache of default size.
};

/// Shrinks what was left to its default to fit the budget: the cache, the context with it, and then
/// the step. Throws, with the figures, if the model and the smallest of those do not fit.
Capacity fit_capacity(Capacity wanted, const BackendOptions& options, MemoryBudget budget);

}  // namespace cria
