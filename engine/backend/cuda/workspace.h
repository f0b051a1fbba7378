#pragma once

#include <cstddef>
#include <span>

#include "engine/backend/backend.h"
#include "engine/backend/cuda/blocks/attention.h"
#include "engine/backend/cuda/blocks/experts.h"
#include "engine/backend/cuda/offload.h"
#include "engine/backend/cuda/resources.h"
#include "engine/backend/cuda/sampler_buffers.h"
#include "kernels/cuda/matmul/matmul.h"

namespace cria::cuda {

/// A block's need of the scratch buffers, in elements for each token.
struct ScratchWidths {
  int hidden = 0;
  int products = 0;       ///< When every matmul is our own.
  int blas_products = 0;  ///< With cuBLAS, which cannot apply an epilogue itself.
};

/// Enough for both.
ScratchWidths wider(const ScratchWidths& a, const ScratchWidths& b);

/// Whether the GPUs gather each other's terms and add them in order. NCCL's own order depends on
/// the size of the batch, which makes no difference to a sum of two.
inline bool sums_in_order(const BackendOptions& options) {
  return options.reproducible && options.gpus > 2;
}

/// The most values that the GPUs sum at once.
size_t most_summed_values(const Model& model, const Capacity& capacity);

/// Every device buffer that a step uses, apart from the weights and the cache. All are sized for
/// the largest step, so their addresses can be recorded in graphs and no step allocates. Blocks run
/// one at a time, so they share them.
struct Workspace {
  Workspace(DeviceMemory& memory, const Queue& queue, const Checkpoint& checkpoint,
            const AttentionLayout& layout, const BackendOptions& options, const Capacity& capacity,
            const Offload& offload);

  std::byte* step;  ///< Where the packed `DeviceStep` goes.
  size_t step_bytes;

  // One row for each token of the step.
  float* residual;
  Bits16* normalised;
  Bits16* hidden;              ///< What a block's last matmul reads.
  float* products = nullptr;   ///< A matmul's sums, while they await their epilogue.
  Bits16* gathered = nullptr;  ///< A matmul's input, in the order of its weights' columns.
  float* terms = nullptr;      ///< Each GPU's term of a sum, if they are added in order.
  float* layer_inputs = nullptr;
  size_t layer_input_stride = 0;

  std::span<std::byte> fetched;  ///< One matmul's offloaded weights, for a long step.
  std::span<Bits16> expanded;    ///< A slice of quantised weights, in f16 for cuBLAS.
  std::byte* blas = nullptr;     ///< Null if cuBLAS is not to be used.
  MatmulWorkspace matmul;
  AttentionSpace attention;
  ExpertSpace experts;
  SamplerBuffers sampler;

  // Only for an embedding model, whose sampler has no logits.
  int embedding_width = 0;
  float* page_sums = nullptr;   ///< [pages][embedding_width]
  float* embeddings = nullptr;  ///< [logit rows][embedding_width]
};

}  // namespace cria::cuda
