#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "engine/backend/backend.h"
#include "kernels/cuda/attention/attention.h"
#include "kernels/cuda/embed.h"
#include "kernels/cuda/sampler/sampler.h"

namespace cria::cuda {

/// A step as the kernels read it: one buffer, sent in one copy. Pointers are the device's.
struct DeviceStep {
  /// Whether a graph can run it: every token is decoded or part of a draft. The batch is then
  /// padded to one of a few sizes (a bucket), and every launch depends only on `token_count` and
  /// `plan`.
  bool replayable = false;
  SamplePlan plan;
  size_t bytes = 0;

  const StepToken* tokens = nullptr;
  int token_count = 0;
  const SampleRow* rows = nullptr;
  const int32_t* logit_tokens = nullptr;
  int row_count = 0;
  const DecodeChunk* chunks = nullptr;
  const int32_t* chunk_count = nullptr;
  int most_chunks = 0;
  const PrefillTile* tiles = nullptr;
  int tile_count = 0;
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
  StepPacker(const Capacity& capacity, const HeadShape& shape);

  /// The decode kernel's workspace is for this many chunks.
  [[nodiscard]] int max_chunks() const { return max_chunks_; }
  [[nodiscard]] size_t max_bytes() const;

  /// Writes the step to `host`, to be copied to `device`.
  DeviceStep pack(const Step& step, std::byte* host, const std::byte* device);

  /// A step of nothing but padding for each bucket, from which to capture its graphs.
  std::vector<DeviceStep> replayable_sizes(std::byte* host, const std::byte* device);

 private:
  Capacity capacity_;
  int group_;
  int max_chunks_;
  AttentionPlan attention_;
};

}  // namespace cria::cuda
