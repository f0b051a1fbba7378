#include "engine/backend/cuda/workspace.h"

#include <algorithm>

#include "engine/backend/cuda/blas.h"
#include "engine/backend/cuda/blocks/blocks.h"
#include "engine/backend/cuda/step_packer.h"
#include "kernels/cuda/quantised/expand.h"

namespace cria::cuda {
namespace {

ScratchWidths widest_scratch(const Model& model, const BackendOptions& options) {
  ScratchWidths widest;
  model.for_each_layer_block(
      [&](const auto& block) { widest = wider(widest, scratch_widths(block, options)); });
  return widest;
}

/// The most columns of a matrix that may have them in an order of its own.
int widest_reordered(const Model& model) {
  int widest = 0;
  for (const Tensor* matrix : model.matrices()) {
    if (may_reorder(matrix)) widest = std::max(widest, matrix->columns);
  }
  return widest;
}

/// Enough for a layer's gate and up at once, if that is in proportion to the rest of a step's
/// buffers: up to 128 MiB for 2,048 tokens.
size_t expanded_size(const Model& model, size_t step_tokens, int gpus) {
  constexpr size_t kMostForEachToken = size_t{32} << 10;
  size_t thinnest_slice = 0;
  size_t largest = 0;
  for (const Tensor* matrix : model.matrices()) {
    if (!matrix->quantised) continue;
    thinnest_slice = std::max(thinnest_slice, size_t{kLargestSliceStep} * matrix->columns);
    if (matrix == &model.embedding.tokens || matrix == &model.head.weight) continue;
    largest = std::max(largest, matrix->size());
  }
  // Shares may be uneven, yet every GPU must slice the head alike to get the same logits.
  if (gpus > 1 && largest > 0) largest = model.head.weight.size();
  return std::max(thinnest_slice, std::min(2 * largest, step_tokens * kMostForEachToken));
}

}  // namespace

ScratchWidths wider(const ScratchWidths& a, const ScratchWidths& b) {
  return {std::max(a.hidden, b.hidden), std::max(a.products, b.products),
          std::max(a.blas_products, b.blas_products)};
}

size_t most_summed_values(const Model& model, const Capacity& capacity) {
  return size_t{has_shared_mlp(model) ? 2U : 1U} * capacity.step_tokens * model.hidden_size();
}

Workspace::Workspace(DeviceMemory& memory, const Queue& queue, const Checkpoint& checkpoint,
                     const AttentionLayout& layout, const BackendOptions& options,
                     const Capacity& capacity, const Offload& offload)
    : attention(memory, queue, layout, capacity),
      experts(memory, checkpoint.model, capacity.step_tokens),
      sampler(memory, capacity.logit_rows,
              checkpoint.model.head.pools ? 0 : checkpoint.model.vocab_size(), options.token_limit,
              options.missing_tokens, checkpoint.generation.eos_tokens) {
  step_bytes = StepPacker(capacity, attention.largest_setups).max_bytes();
  step = memory.allocate<std::byte>(step_bytes);

  const size_t tokens = capacity.step_tokens;
  const ScratchWidths scratch = widest_scratch(checkpoint.model, options);
  residual = memory.allocate<float>(tokens * checkpoint.model.hidden_size());
  normalised = memory.allocate<Bits16>(tokens * checkpoint.model.hidden_size());
  // Attention does not write the rows that pad a batch, and the next matmul reads them.
  hidden = memory.allocate_zeroed<Bits16>(tokens * scratch.hidden);
  if (const int width = widest_reordered(checkpoint.model); width > 0) {
    gathered = memory.allocate<Bits16>(tokens * std::max(experts.routing.rule.chosen, 1) * width);
  }
  if (sums_in_order(options)) {
    terms = memory.allocate<float>(round_up(options.gpus, 2) *
                                   most_summed_values(checkpoint.model, capacity));
  }
  for (const LayerEmbeddings* block : checkpoint.model.blocks_of<LayerEmbeddings>()) {
    layer_input_stride = block->tokens.columns;
    layer_inputs = memory.allocate<float>(tokens * layer_input_stride);
  }
  if (capacity.step_tokens > kMostStreamedTokens && offload.matmul_bytes() > 0) {
    fetched = {memory.allocate<std::byte>(offload.matmul_bytes()), offload.matmul_bytes()};
  }
  if (!options.reproducible) {
    if (const size_t size = expanded_size(checkpoint.model, tokens, options.gpus); size > 0) {
      expanded = {memory.allocate<Bits16>(size), size};
    }
    products = memory.allocate<float>(tokens * scratch.blas_products);
    blas = memory.allocate<std::byte>(Blas::kWorkspaceBytes);
  } else if (scratch.products > 0) {
    products = memory.allocate<float>(tokens * scratch.products);
  }
  matmul = {memory.allocate_zeroed<unsigned>(MatmulWorkspace::kCounters),
            memory.allocate<float4>(MatmulWorkspace::kPartials)};
  if (checkpoint.model.head.pools) {
    embedding_width = checkpoint.model.hidden_size();
    const auto width = static_cast<size_t>(embedding_width);
    page_sums = memory.allocate<float>(capacity.pages * width);
    embeddings = memory.allocate_zeroed<float>(capacity.logit_rows * width);
  }
}

}  // namespace cria::cuda
