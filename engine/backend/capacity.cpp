#include "engine/backend/capacity.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>

#include "cria/error.h"

namespace cria {
namespace {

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

int stated_context_pages(const BackendOptions& options) {
  return ceil_div(options.max_context, kPageTokens);
}

/// What the cache may take. Negative if the model alone does not fit.
double cache_room(const Capacity& capacity, const Model& model, const BackendOptions& options,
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
      options.cache_share > 0 ? 0 : stated_context_pages(options) * page_bytes_of(model);
  return std::min(left,
                  std::max(budget.cache_share * free_left, static_cast<double>(context_bytes)));
}

/// Halves a default step while its working space crowds out the cache, which needs `least_pages`.
Capacity fit_step(Capacity capacity, int least_pages, const Model& model,
                  const BackendOptions& options, const MemoryBudget& budget) {
  const int least_tokens = std::max(kLeastDefaultStepTokens, options.max_batch);
  const auto needed_pages = [&] {
    return std::min(capacity.pages,
                    std::max(least_pages, kStepsInCache * capacity.step_tokens / kPageTokens));
  };
  while (options.max_step_tokens == 0 && capacity.step_tokens > least_tokens &&
         cache_room(capacity, model, options, budget) <
             static_cast<double>(needed_pages() * page_bytes_of(model))) {
    // Working space grows with the cache too, so measure it for a cache that can be had.
    resize_cache(capacity, model,
                 std::max(needed_pages(), std::min(capacity.pages, stated_context_pages(options))));
    capacity.step_tokens = std::max(capacity.step_tokens / 2, least_tokens);
    capacity.working_bytes = budget.working_bytes(capacity);
  }
  return capacity;
}

void require_room(const Capacity& capacity, const Model& model, int pages,
                  const BackendOptions& options, const MemoryBudget& budget) {
  const size_t weight_bytes = capacity.weight_bytes + options.reserved_bytes;
  const size_t cache_bytes = pages * page_bytes_of(model);
  const size_t needed = weight_bytes + capacity.working_bytes + cache_bytes;
  if (needed <= std::min(budget.free_bytes, allowed_bytes(options))) return;
  const bool over_budget = allowed_bytes(options) < budget.free_bytes;
  const std::string available =
      over_budget ? fmt::format("memory_budget is {:.1f} MiB", mebibytes(options.memory_budget))
                  : fmt::format("{:.1f} MiB is free", mebibytes(budget.free_bytes));
  const size_t draft_bytes = over_budget ? options.draft_bytes : 0;
  throw Error(
      ErrorCode::out_of_memory,
      fmt::format("not enough {}: {} and {}{:.1f} MiB is needed ({:.1f} for weights, {:.1f} "
                  "for a cache of {} tokens, {:.1f} for working space{})",
                  budget.memory, available, options.reserved_bytes > 0 ? "over " : "",
                  mebibytes(needed + draft_bytes), mebibytes(weight_bytes), mebibytes(cache_bytes),
                  pages * kPageTokens, mebibytes(capacity.working_bytes),
                  draft_bytes > 0
                      ? fmt::format(", {:.1f} for the draft model", mebibytes(draft_bytes))
                      : ""));
}

}  // namespace

size_t token_bytes_of(const Model& model) {
  size_t bytes = 0;
  for (const Attention* block : model.blocks_of<Attention>()) {
    bytes += 2 * sizeof(Bits16) * block->heads.page_size() / kPageTokens;
  }
  return bytes;
}

size_t page_bytes_of(const Model& model) {
  return kPageTokens * (token_bytes_of(model) + sizeof(int32_t));
}

Capacity wanted_capacity(const Model& model, const BackendOptions& options, int default_step_tokens,
                         int default_kv_tokens) {
  const int context = options.max_context > 0 ? options.max_context : model.max_context;
  Capacity capacity{.sequences = options.max_batch};
  if (options.kv_tokens > 0) {
    capacity.pages = ceil_div(options.kv_tokens, kPageTokens);
  } else {
    const int most = ceil_div(std::max(default_kv_tokens, options.max_context), kPageTokens);
    const int64_t usable = int64_t{options.max_batch} * ceil_div(context, kPageTokens);
    capacity.pages = static_cast<int>(std::min<int64_t>(most, usable));
  }
  capacity.context = std::min(context, capacity.pages * kPageTokens);

  const int step_tokens =
      options.max_step_tokens > 0 ? options.max_step_tokens : default_step_tokens;
  capacity.step_tokens =
      std::max(options.max_batch, std::min(step_tokens, capacity.pages * kPageTokens));
  capacity.logit_rows =
      std::min(std::max(options.max_batch, kLeastLogitRows), capacity.step_tokens);
  return capacity;
}

void resize_cache(Capacity& capacity, const Model& model, int pages) {
  capacity.pages = pages;
  capacity.context = std::min(capacity.context, pages * kPageTokens);
  capacity.cache_bytes = pages * page_bytes_of(model);
}

Capacity fit_capacity(Capacity wanted, const Model& model, const BackendOptions& options,
                      MemoryBudget budget) {
  budget.free_bytes -= std::min(budget.free_bytes, options.planned_bytes);
  wanted.weight_bytes = budget.weight_bytes;
  wanted.working_bytes = budget.working_bytes(wanted);

  const size_t page_bytes = page_bytes_of(model);
  const bool fixed = options.kv_tokens > 0;
  const int stated_pages = fixed ? wanted.pages : stated_context_pages(options);
  const Capacity lean = fit_step(wanted, stated_pages, model, options, budget);
  // Short steps read prompts slowly, which is not worth it for a context that has to shrink anyway.
  const bool is_enough =
      cache_room(lean, model, options, budget) >= static_cast<double>(stated_pages * page_bytes);
  wanted = fixed || is_enough ? lean : fit_step(wanted, 0, model, options, budget);

  const int least_pages =
      fixed ? wanted.pages : std::min(wanted.pages, kLeastDefaultKvTokens / kPageTokens);
  require_room(wanted, model, least_pages, options, budget);
  const double pages = cache_room(wanted, model, options, budget) / static_cast<double>(page_bytes);
  resize_cache(wanted, model,
               static_cast<int>(std::clamp<double>(pages, least_pages, wanted.pages)));
  wanted.spare_pages =
      budget.on_demand && !fixed ? static_cast<int>(kSpareBytes / page_bytes) : wanted.pages;
  return wanted;
}

}  // namespace cria
