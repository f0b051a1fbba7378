#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/backend/backend.h"
#include "engine/backend/cpu/blocks/attention.h"
#include "engine/backend/cpu/blocks/experts.h"
#include "engine/backend/cpu/kv_cache.h"
#include "kernels/cpu/buffer.h"
#include "kernels/cpu/matmul/matmul.h"
#include "kernels/cpu/thread_pool.h"

namespace cria::cpu {

/// A block's need of the scratch buffers of these names, in floats for each token.
struct ScratchWidths {
  size_t projected = 0;
  size_t hidden = 0;
  size_t staged = 0;  ///< If it is more than `hidden`, and than the residual stream's width.
  size_t routed = 0;
  size_t layer_inputs = 0;
};

/// Enough for both.
ScratchWidths wider(const ScratchWidths& a, const ScratchWidths& b);

/// The activations, sized for the largest step. Blocks run one at a time, so they share them.
struct Workspace {
  Workspace(const Model& model, const AttentionLayout& layout, const Capacity& capacity,
            int threads);

  /// About what the activations, the logits and the sampler's copy of them take.
  static size_t bytes(const Model& model, const Capacity& capacity);

  size_t hidden_size;
  // One row for each token of the step.
  Buffer<float> residual;
  Buffer<float> normalised;
  Buffer<float> projected;  ///< What a block's first matmul writes.
  Buffer<float> hidden;     ///< What its last matmul reads.
  Buffer<float> staged;     ///< A matmul's own copy of its input.
  Buffer<float> routed;     ///< The experts' output, while the MLP beside them runs.
  size_t layer_input_stride;
  Buffer<float> layer_inputs;
  AttentionSpace attention;
  ExpertSpace experts;

  size_t logit_stride;
  Buffer<float> logits;         ///< [logit rows][logit_stride]
  Buffer<int32_t> slot_tokens;  ///< The token last chosen in each slot of the batch.

  // Only for an embedding model, which never touches the logits.
  Buffer<float> page_sums;   ///< [pages][hidden_size]
  Buffer<float> embeddings;  ///< [logit rows][hidden_size]
};

/// What an operation of the forward pass works on.
struct StepContext {
  const Step& step;
  ThreadPool& pool;
  const Workspace& workspace;
  const KvCache& cache;
  Rounding rounding;

  [[nodiscard]] int tokens() const { return static_cast<int>(step.tokens.size()); }
  [[nodiscard]] MatmulInput input(const Buffer<float>& x, int rows) const {
    return {x.data(), rows, rounding, reinterpret_cast<std::byte*>(workspace.staged.data())};
  }
};

}  // namespace cria::cpu
