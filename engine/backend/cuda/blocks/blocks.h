#pragma once

// Each kind of block has a file in this folder. Its `add_block` loads the weights and appends the
// operations to the forward pass, and its `scratch_widths` says what working space they need.

#include "engine/backend/cuda/step_context.h"
#include "engine/backend/cuda/weights.h"
#include "engine/backend/forward_pass.h"

namespace cria::cuda {

struct PassBuilder {
  Loader load;
  const AttentionLayout& attention;
  size_t attention_blocks = 0;  ///< Added so far.
  ForwardPass<StepContext> pass;
};

void add_block(const Embedding& block, PassBuilder& builder);
void add_block(const Attention& block, PassBuilder& builder);
void add_block(const Mlp& block, PassBuilder& builder);
void add_block(const Experts& block, PassBuilder& builder);
void add_block(const LayerEmbeddings& block, PassBuilder& builder);
void add_block(const LayerInput& block, PassBuilder& builder);
void add_block(const Head& block, PassBuilder& builder);
/// What that does for a head that pools.
void add_pooling(const Head& block, PassBuilder& builder);
/// The first half of an MLP, which writes the activated values to `hidden`.
void add_mlp_input(const Mlp& block, PassBuilder& builder);
/// For writing the rows of the step's tokens in `table` to `out`.
EmbedArguments lookup_in(const StackedMatrix::Band& table, float multiplier,
                         const StepContext& context, float* out);

ScratchWidths scratch_widths(const Attention& block, const BackendOptions& options);
ScratchWidths scratch_widths(const Mlp& block, const BackendOptions& options);
ScratchWidths scratch_widths(const Experts& block, const BackendOptions& options);
ScratchWidths scratch_widths(const LayerEmbeddings& block, const BackendOptions& options);
ScratchWidths scratch_widths(const LayerInput& block, const BackendOptions& options);

}  // namespace cria::cuda
