#include "engine/backend/cuda/workspace.h"

#include <algorithm>

#include "engine/backend/cuda/blas.h"
#include "engine/backend/cuda/blocks/blocks.h"
#include "engine/backend/cuda/step_packer.h"

namespace cria::cuda {
namespace {

ScratchWidths widest_scratch(const Model& model) {
  ScratchWidths widest;
  model.for_each_layer_block([&](const auto& block) {
    const ScratchWidths widths = scratch_widths(block);
    widest = {std::max(widest.hidden, widths.hidden), std::max(widest.products, widths.products),
              std::max(widest.blas_products, widths.blas_products)};
  });
  return widest;
}

}  // namespace

Workspace::Workspace(DeviceMemory& memory, const Checkpoint& checkpoint,
                     const AttentionLayout& layout, const BackendOptions& options,
                     const Capacity& capacity)
    : attention(memory, layout, capacity),
      sampler(memory, capacity.logit_rows, checkpoint.model.vocab_size(), options.token_limit,
              options.missing_tokens, checkpoint.generation.eos_tokens) {
  step = memory.allocate<std::byte>(StepPacker(capacity, layout.heads).max_bytes());

  const size_t tokens = capacity.step_tokens;
  const ScratchWidths scratch = widest_scratch(checkpoint.model);
  residual = memory.allocate<float>(tokens * checkpoint.model.hidden_size());
  normalised = memory.allocate<Bits16>(tokens * checkpoint.model.hidden_size());
  // Attention does not write the rows that pad a batch, and the next matmul reads them.
  hidden = memory.allocate_zeroed<Bits16>(tokens * scratch.hidden);
  if (!options.reproducible) {
    products = memory.allocate<float>(tokens * scratch.blas_products);
    blas = memory.allocate<std::byte>(Blas::kWorkspaceBytes);
  } else if (scratch.products > 0) {
    products = memory.allocate<float>(tokens * scratch.products);
  }
  matmul = {memory.allocate_zeroed<unsigned>(MatmulWorkspace::kCounters),
            memory.allocate<float4>(MatmulWorkspace::kPartials)};
}

}  // namespace cria::cuda
