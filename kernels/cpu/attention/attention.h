#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/cpu/attention/kv_cache.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/shapes.h"

namespace cria::cpu {

/// A few query rows that read the same keys. A query row is one head of one token. The heads that
/// share a key-value head are a group, whose rows are numbered token * group size + head in it.
struct AttentionTask {
  SequenceSpan sequence;
  int kv_head = 0;
  int first_row = 0;
  int row_count = 0;
};

/// Splits a step's attention, which is the same in every layer, into tasks.
void plan_attention(std::span<const SequenceSpan> sequences, const HeadShape& shape, int threads,
                    std::vector<AttentionTask>& tasks);

struct AttentionArguments {
  LayerCache cache;  ///< Already holds the step's tokens.
  const int32_t* pages = nullptr;
  const float* queries = nullptr;  ///< [tokens][query_stride], starting with [heads][head_dim]
  size_t query_stride = 0;
  float* out = nullptr;     ///< [tokens][heads][head_dim]
  float score_divisor = 0;  ///< Usually the square root of the head size.
  int window = 0;           ///< A query sees this many keys, its own included; 0 is all.
};

/// Causal attention. A query's result does not depend on how the step was split. Pages
/// before the window of every query are not read.
void attention(ThreadPool& pool, std::span<const AttentionTask> tasks,
               const AttentionArguments& arguments);

}  // namespace cria::cpu
