#pragma once

#include <cstddef>

#include "kernels/attention/layer_cache.h"
#include "kernels/attention/plan.h"
#include "kernels/cpu/thread_pool.h"

namespace cria::cpu {

/// For a plan that keeps so many threads busy. It leaves `partials` for the caller to set.
PlanLimits attention_limits(const HeadShape& shape, int threads);

struct AttentionArguments {
  LayerCache cache;  ///< Already holds the step's tokens.
  PageTables tables;
  const float* queries = nullptr;  ///< [tokens][query_stride], starting with [heads][head_dim]
  size_t query_stride = 0;
  float* out = nullptr;  ///< [tokens][heads][head_dim]
  ScoreRule rule;
  int window = 0;
  float* partial_sums = nullptr;                ///< [partials][heads][head_dim]
  PartialSoftmax* partial_softmaxes = nullptr;  ///< [partials][heads]
};

/// Causal attention over the paged cache.
void attention(ThreadPool& pool, const AttentionPlan& plan, const AttentionArguments& arguments);

}  // namespace cria::cpu
