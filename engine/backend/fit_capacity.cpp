#include "engine/backend/fit_capacity.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>

#include "cria/error.h"
#include "engine/backend/cache_layout.h"
#include "engine/base/readable.h"

namespace cria {
namespace {

// So that a token's place in the cache fits an int32_t.
constexpr int64_t kMaxPages = INT32_MAX / kPageTokens;
// A default cache smaller than this would be of no use.
constexpr int kLeastDefaultKvTokens = 256;
// Scoring a prompt or verifying drafts gets this many rows of logits, however small the batch.
constexpr int kLeastLogitRows = 64;

// A default step is not cut below this many tokens, at which reading a prompt is still far faster
// than decoding.
constexpr int kLeastDefaultStepTokens = 128;
// A default step shrinks until a default cache holds this many steps' worth of tokens.
constexpr int kStepsInCache = 4;

// Of the memory that both models leave, a draft model's default cache takes at most this.
constexpr double kDraftCacheShare = 0.2;

// Where pages take memory on demand, what a default cache may add just to remember prefixes.
constexpr size_t kSpareBytes = size_t{32} << 20;

size_t allowed_bytes(const BackendOptions& options) {
  return options.memory_budget > 0 ? options.memory_budget - options.draft_bytes : SIZE_MAX;
}

/// For this many tokens in every layer.
int pages_keeping(const Capacity& capacity, int tokens) {
  return static_cast<int>(
      std::min(int64_t{capacity.groups()} * ceil_div(tokens, kPageTokens), kMaxPages));
}

/// For one sequence of this length.
int pages_to_reach(const Capacity& capacity, int tokens) {
  return static_cast<int>(std::min(capacity.most_held(ceil_div(tokens, kPageTokens)), kMaxPages));
}

/// What the options state: the cache's size, or else a context that it has to reach.
int stated_pages(const Capacity& capacity, const BackendOptions& options) {
  return options.kv_tokens > 0 ? capacity.pages : pages_to_reach(capacity, options.max_context);
}

/// What the cache may take. Negative if the model alone does not fit.
double cache_room(const Capacity& capacity, const BackendOptions& options,
                  const MemoryBudget& budget) {
  const auto model_bytes =
      static_cast<double>(capacity.weight_bytes + options.reserved_bytes + capacity.working_bytes);
  const double free_left = static_cast<double>(budget.free_bytes) - model_bytes;
  const double allowed_left = static_cast<double>(allowed_bytes(options)) - model_bytes;
  const double left = std::min(free_left, allowed_left);
  if (options.kv_tokens > 0) return left;
  if (options.reserved_bytes > 0) {
    // The main model, loaded after the draft model, needs at least as much working space.
    return kDraftCacheShare * (left - static_cast<double>(capacity.working_bytes));
  }
  // A stated context goes before the default share, but not before a stated one.
  const size_t context_bytes =
      options.cache_share > 0 ? 0 : stated_pages(capacity, options) * capacity.page_bytes;
  return std::min(left,
                  std::max(budget.cache_share * free_left, static_cast<double>(context_bytes)));
}

bool has_room(const Capacity& capacity, int pages, const BackendOptions& options,
              const MemoryBudget& budget) {
  return cache_room(capacity, options, budget) >= static_cast<double>(pages * capacity.page_bytes);
}

/// Halves a default step while its working space crowds out the cache, which may have to keep what
/// the options state.
Capacity fit_step(Capacity capacity, bool keeps_stated, const BackendOptions& options,
                  const MemoryBudget& budget) {
  const int least_tokens = std::max(kLeastDefaultStepTokens, options.max_batch);
  const auto needed_pages = [&] {
    return std::min(capacity.pages,
                    std::max(keeps_stated ? stated_pages(capacity, options) : 0,
                             pages_keeping(capacity, kStepsInCache * capacity.step_tokens)));
  };
  while (options.max_step_tokens == 0 && capacity.step_tokens > least_tokens &&
         !has_room(capacity, needed_pages(), options, budget)) {
    // Working space grows with the cache too, so measure it for a cache that can be had.
    const int pages =
        std::max(needed_pages(), std::min(capacity.pages, stated_pages(capacity, options)));
    capacity.step_tokens = std::max(capacity.step_tokens / 2, least_tokens);
    resize_cache(capacity, pages);
    capacity.working_bytes = budget.working_bytes(capacity);
  }
  return capacity;
}

void require_room(const Capacity& capacity, int pages, const BackendOptions& options,
                  const MemoryBudget& budget) {
  const size_t weight_bytes = capacity.weight_bytes + options.reserved_bytes;
  const size_t cache_bytes = pages * capacity.page_bytes;
  const size_t needed = weight_bytes + capacity.working_bytes + cache_bytes;
  if (needed <= std::min(budget.free_bytes, allowed_bytes(options))) return;
  const bool over_budget = allowed_bytes(options) < budget.free_bytes;
  const std::string available =
      over_budget ? fmt::format("memory_budget is {}", readable_bytes(options.memory_budget))
                  : fmt::format("{} is free", readable_bytes(budget.free_bytes));
  const size_t draft_bytes = over_budget ? options.draft_bytes : 0;
  throw Error(ErrorCode::out_of_memory,
              fmt::format("not enough {}: {} and {}{} is needed ({} for weights, {} "
                          "for a cache of {} tokens, {} for working space{})",
                          budget.memory, available, options.reserved_bytes > 0 ? "over " : "",
                          readable_bytes(needed + draft_bytes), readable_bytes(weight_bytes),
                          readable_bytes(cache_bytes), capacity.tokens_in(pages),
                          readable_bytes(capacity.working_bytes),
                          draft_bytes > 0
                              ? fmt::format(", {} for the draft model", readable_bytes(draft_bytes))
                              : ""));
}

}  // namespace

Capacity wanted_capacity(const Model& model, const BackendOptions& options, int default_step_tokens,
                         int default_kv_tokens) {
  const CacheLayout layout(model, options);
  Capacity capacity{.sequences = options.max_batch,
                    .step_tokens = std::max(options.max_batch, options.max_step_tokens > 0
                                                                   ? options.max_step_tokens
                                                                   : default_step_tokens),
                    .context = options.max_context > 0 ? options.max_context : model.max_context,
                    .windows = layout.windows,
                    .page_bytes = layout.page_bytes()};
  int pages = pages_keeping(capacity, options.kv_tokens);
  if (options.kv_tokens == 0) {
    const int most = std::max(pages_keeping(capacity, default_kv_tokens),
                              pages_to_reach(capacity, options.max_context));
    const int64_t usable = int64_t{options.max_batch} * pages_to_reach(capacity, capacity.context);
    pages = static_cast<int>(std::min<int64_t>(most, usable));
  }
  capacity.step_tokens =
      std::max(options.max_batch, std::min(capacity.step_tokens, capacity.tokens_in(pages)));
  capacity.logit_rows =
      std::min(std::max(options.max_batch, kLeastLogitRows), capacity.step_tokens);
  resize_cache(capacity, pages);
  return capacity;
}

int offload_context(const Model& model, int max_context) {
  constexpr int kModestContext = 8192;
  return max_context > 0 ? max_context : std::min(kModestContext, model.max_context);
}

BackendOptions with_offload_cache(const Model& model, BackendOptions options) {
  if (options.kv_tokens > 0) return options;
  const Capacity capacity = wanted_capacity(model, options, kDefaultGpuStepTokens);
  const int pages = pages_to_reach(capacity, offload_context(model, options.max_context));
  options.kv_tokens = ceil_div(pages, capacity.groups()) * kPageTokens;
  return options;
}

void resize_cache(Capacity& capacity, int pages) {
  capacity.pages = pages;
  capacity.context = std::min(capacity.context, capacity.longest_run(pages) * kPageTokens);
}

Capacity fit_capacity(Capacity wanted, const BackendOptions& options, MemoryBudget budget) {
  budget.free_bytes -= std::min(budget.free_bytes, options.planned_bytes);
  wanted.weight_bytes = budget.weight_bytes;
  wanted.working_bytes = budget.working_bytes(wanted);

  const bool fixed = options.kv_tokens > 0;
  const Capacity lean = fit_step(wanted, /*keeps_stated=*/true, options, budget);
  // Short steps read prompts slowly, which is not worth it for a context that has to shrink anyway.
  const bool is_enough = has_room(lean, stated_pages(lean, options), options, budget);
  wanted = fixed || is_enough ? lean : fit_step(wanted, /*keeps_stated=*/false, options, budget);

  const int least_pages =
      fixed ? wanted.pages : std::min(wanted.pages, pages_keeping(wanted, kLeastDefaultKvTokens));
  require_room(wanted, least_pages, options, budget);
  const double pages = cache_room(wanted, options, budget) / static_cast<double>(wanted.page_bytes);
  resize_cache(wanted, static_cast<int>(std::clamp<double>(pages, least_pages, wanted.pages)));
  wanted.spare_pages =
      budget.on_demand && !fixed ? static_cast<int>(kSpareBytes / wanted.page_bytes) : wanted.pages;
  return wanted;
}

}  // namespace cria
