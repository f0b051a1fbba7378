#include "engine/backend/cpu/blocks/blocks.h"
#include "engine/backend/cpu/projection.h"

namespace cria::cpu {
namespace {

/// Writes the activated values to `hidden`.
struct ProjectUp {
  Loader::Norm norm;
  Loader::Linear up;  // after the gate's rows, if there is a gate
  Activate activate;
  size_t projected_width;

  void operator()(const StepContext& context) const {
    project_normalised(context, norm, up, projected_width);
    activate(context, context.tokens());
  }
};

}  // namespace

void add_mlp_input(const Mlp& block, PassBuilder& builder) {
  Loader& load = builder.load;
  const ScratchWidths widths = scratch_widths(block);
  builder.pass.add("mlp_in", ProjectUp{load.norm(block.norm),
                                       load.linear(block.gate, block.up),
                                       {block.activation, block.hidden_multiplier, widths.hidden},
                                       widths.projected});
}

void add_block(const Mlp& block, PassBuilder& builder) {
  Loader& load = builder.load;
  add_mlp_input(block, builder);
  builder.pass.add("mlp_out",
                   AddToResidual{load.linear(block.down), load.norm(block.output_norm),
                                 block.output_multiplier, load.vector(block.residual_gain)});
}

ScratchWidths scratch_widths(const Mlp& block) {
  const size_t width = block.up.weight.rows;
  return {.projected = block.gate.weight.rows + width, .hidden = width};
}

}  // namespace cria::cpu
