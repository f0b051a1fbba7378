#pragma once

#include <cstdint>
#include <vector>

#include "engine/backend/attention_layout.h"
#include "kernels/cpu/attention/attention.h"
#include "kernels/cpu/buffer.h"

namespace cria::cpu {

/// What is worked out once a step, for all of its attention blocks.
struct AttentionSpace {
  AttentionSpace(const AttentionLayout& model_layout, const Capacity& capacity, int threads);

  /// About what the partial results can take.
  static size_t bytes(const AttentionLayout& layout, const Capacity& capacity, int threads);

  void plan(const Step& step);

  const AttentionLayout& layout;
  PageTables tables;
  // One for each of the layout's kinds.
  std::vector<PlanLimits> limits;
  std::vector<AttentionPlan> plans;

  Buffer<int32_t> cache_indices;  ///< [cache groups][the step's tokens]
  Buffer<int32_t> positions;      ///< [tokens]
  Buffer<float> rotations;        ///< [tokens][2 * pair_count]; see `rope_rotation`
  Buffer<float> partial_sums;
  Buffer<PartialSoftmax> partial_softmaxes;
};

}  // namespace cria::cpu
