#include "engine/backend/cpu/blocks/blocks.h"
#include "engine/backend/cpu/projection.h"
#include "kernels/cpu/activation.h"

namespace cria::cpu {
namespace {

/// Writes the activated values to `hidden`.
struct ProjectUp {
  Loader::Norm norm;
  Loader::Linear up;  // after the gate's rows, if there is a gate
  Mlp::Activation activation;
  float multiplier;
  ScratchWidths widths;

  void operator()(const StepContext& context) const {
    project_normalised(context, norm, up, widths.projected);
    const auto width = static_cast<int>(widths.hidden);
    context.pool.run(context.tokens(), [&](size_t row) {
      const float* x = &context.workspace.projected[row * widths.projected];
      float* out = &context.workspace.hidden[row * widths.hidden];
      switch (activation) {
        case Mlp::Activation::swiglu:
          return swiglu(x, x + width, width, out);
        case Mlp::Activation::geglu:
          return geglu(x, x + width, width, multiplier, out);
        case Mlp::Activation::gelu:
          return gelu(x, width, out);
      }
    });
  }
};

}  // namespace

void add_block(const Mlp& block, PassBuilder& builder) {
  Loader& load = builder.load;
  builder.pass.add("mlp_in", ProjectUp{.norm = load.norm(block.norm),
                                       .up = block.gated() ? load.linear(block.gate, block.up)
                                                           : load.linear(block.up),
                                       .activation = block.activation,
                                       .multiplier = block.hidden_multiplier,
                                       .widths = scratch_widths(block)});
  builder.pass.add("mlp_out", AddToResidual{load.linear(block.down), load.norm(block.output_norm),
                                            block.output_multiplier});
}

ScratchWidths scratch_widths(const Mlp& block) {
  const size_t width = block.up.weight.rows;
  return {.projected = block.gate.weight.rows + width, .hidden = width};
}

}  // namespace cria::cpu
