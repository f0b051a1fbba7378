#pragma once

// Each kind of block has a file in this folder. Its `add_block` loads the weights and appends the
// operations to the forward pass, and its `scratch_widths` says what working space they need.

#include "engine/backend/cpu/weights.h"
#include "engine/backend/cpu/workspace.h"
#include "engine/backend/forward_pass.h"

namespace cria::cpu {

struct PassBuilder {
  Loader load;
  const AttentionLayout& attention;
  size_t attention_blocks = 0;  ///< Added so far.
  ForwardPass<const StepContext> pass;
};

void add_block(const Embedding& block, PassBuilder& builder);
void add_block(const Attention& block, PassBuilder& builder);
void add_block(const Mlp& block, PassBuilder& builder);
void add_block(const Head& block, PassBuilder& builder);
/// What that does for a head that pools.
void add_pooling(const Head& block, PassBuilder& builder);

ScratchWidths scratch_widths(const Attention& block);
ScratchWidths scratch_widths(const Mlp& block);

}  // namespace cria::cpu
