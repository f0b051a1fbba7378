#include <algorithm>

#include "engine/backend/cuda/blocks/blocks.h"
#include "engine/backend/cuda/projection.h"

namespace cria::cuda {
namespace {

/// Writes the activated values to `hidden`, as [tokens][width].
struct ProjectUp {
  Loader::Norm norm;
  Loader::Linear up;  // after the gate's rows, if there is a gate
  Epilogue::Kind activation;
  float multiplier;
  size_t width;

  void operator()(StepContext& context) const {
    project_normalised(context, norm, up.weight, {context.step.token_count},
                       {.kind = activation,
                        .bias = up.bias,
                        .halves = context.workspace.hidden,
                        .stride = width,
                        .dtype = context.dtype,
                        .multiplier = multiplier});
  }
};

}  // namespace

void add_mlp_input(const Mlp& block, PassBuilder& builder) {
  Loader& load = builder.load;
  const int width = block.up.weight.rows;
  builder.pass.add("mlp_in", ProjectUp{.norm = load.norm(block.norm),
                                       .up = load.paired_linear(block.gated() ? width : kUnpaired,
                                                                block.gate, block.up),
                                       .activation = epilogue_for(block.activation),
                                       .multiplier = block.hidden_multiplier,
                                       .width = static_cast<size_t>(width)});
}

void add_block(const Mlp& block, PassBuilder& builder) {
  Loader& load = builder.load;
  add_mlp_input(block, builder);
  builder.pass.add("mlp_out",
                   AddToResidual{load.linear(block.down), load.norm(block.output_norm),
                                 block.output_multiplier, load.vector(block.residual_gain)});
}

ScratchWidths scratch_widths(const Mlp& block, const BackendOptions& /*options*/) {
  const int width = block.up.weight.rows;
  const bool fused =
      !block.gated() || surely_share_a_matmul({&block.gate.weight, &block.up.weight}, width);
  return {.hidden = width,
          .products = std::max(fused ? 0 : 2 * width, block.output_norm.gain.columns),
          .blas_products = std::max(block.gate.weight.rows + width, block.down.weight.rows)};
}

}  // namespace cria::cuda
