#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "engine/backend/attention_layout.h"
#include "kernels/cuda/attention/attention.h"
#include "kernels/cuda/embed.h"
#include "kernels/cuda/sampler/sampler.h"

namespace cria::cuda {

/// How a step's attention is planned and launched, for one kind of block.
struct AttentionSetup {
  AttentionSetup(AttentionLayout::Kind of_kind, const AttentionGrid& full_grid,
                 const Capacity& capacity);

  AttentionLayout::Kind kind;
  AttentionGrid grid;
  PlanLimits limits;
};

/// A step as the kernels read it: one buffer, sent in one copy. Pointers are the device's.
struct DeviceStep {
  /// Whether a graph can run it: every token is decoded or part of a draft. The batch is then
  /// padded to one of a few sizes (a bucket), and every launch depends only on `token_count` and
  /// `plan`.
  bool replayable = false;
  SamplePlan plan;
  size_t bytes = 0;

  const StepToken* tokens = nullptr;
  const int32_t* cache_indices = nullptr;  ///< [cache groups][token_count]; negative for padding
  int token_count = 0;
  const SampleRow* rows = nullptr;
  const int32_t* logit_tokens = nullptr;
  int row_count = 0;
  const DevicePlan* plans = nullptr;  ///< One for each kind of attention.
  int most_teams = 0;                 ///< That any of them can have work for.
  const PageCopy* copies = nullptr;
  int copy_count = 0;
  const PagePiece* pieces = nullptr;
  int piece_count = 0;
  const PooledText* texts = nullptr;
  int text_count = 0;
  // A graph's pointers are fixed, and these two arrays move within the buffer from step to step. So
  // both point at the buffer's start, and the indices into them are shifted.
  const int32_t* pages = nullptr;
  const TokenBias* biases = nullptr;
};

class StepPacker {
 public:
  StepPacker(Capacity capacity, std::vector<AttentionSetup> attention);

  [[nodiscard]] const std::vector<AttentionSetup>& attention() const { return attention_; }
  [[nodiscard]] size_t max_bytes() const;

  /// Writes the step to `host`, to be copied to `device`.
  DeviceStep pack(const Step& step, std::byte* host, const std::byte* device);

  /// A step of nothing but padding for each bucket, from which to capture its graphs.
  std::vector<DeviceStep> replayable_sizes(std::byte* host, const std::byte* device);

 private:
  Capacity capacity_;
  std::vector<AttentionSetup> attention_;
  AttentionPlan plan_;
};

}  // namespace cria::cuda
