#include "engine/backend/cuda/blocks/blocks.h"
#include "kernels/cuda/embed.h"

namespace cria::cuda {
namespace {

/// One launch, which also works out the tokens' rotations for every attention block.
struct Embed {
  Matrix tokens;
  const Bits16* positions;  // null unless they are learned
  float multiplier;

  void operator()(const StepContext& context) const {
    const Workspace& workspace = context.workspace;
    // A plain launch, which waits for the step's upload. Later kernels may start before the one
    // ahead of them has ended, and can then read the step without waiting.
    embed(context.queue.unchained(), {.table = tokens.data,
                                      .positions = positions,
                                      .dtype = tokens.dtype,
                                      .width = tokens.columns,
                                      .multiplier = multiplier,
                                      .tokens = context.step.tokens,
                                      .token_count = context.step.token_count,
                                      .slot_tokens = workspace.sampler.batch.slot_tokens,
                                      .frequencies = workspace.attention.frequencies,
                                      .rope_count = workspace.attention.rope_count,
                                      .head_dim = context.cache.shape.head_dim,
                                      .residual = workspace.residual,
                                      .rotations = workspace.attention.rotations,
                                      .history = context.cache.history});
  }
};

}  // namespace

void add_block(const Embedding& block, PassBuilder& builder) {
  Embed embed{.tokens = builder.load.token_table(), .multiplier = block.multiplier};
  if (!block.positions.empty()) embed.positions = builder.load.matrix(block.positions).data;
  builder.pass.add("embed", embed);
}

}  // namespace cria::cuda
