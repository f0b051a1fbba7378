#include <algorithm>

#include "engine/backend/cuda/blocks/blocks.h"
#include "engine/backend/cuda/projection.h"
#include "kernels/cuda/embed.h"
#include "kernels/cuda/gate.h"

namespace cria::cuda {
namespace {

// These blocks read the residual stream with no norm, and it may be beyond f16's range.
constexpr float kStreamShrink = 0x1p-6F;

/// An RMS norm whose epsilon swamps any mean square only multiplies, here by `kStreamShrink`. So
/// the matmuls need no second way to read the stream.
Loader::Norm shrinking_norm(Loader& load, int width) {
  constexpr float kRootOfEpsilon = 0x1p40F;
  return load.norm({.gain = filled_vector(width, kRootOfEpsilon * kStreamShrink),
                    .epsilon = kRootOfEpsilon * kRootOfEpsilon});
}

/// Writes [tokens][layers][width] to `layer_inputs`.
struct EmbedForLayers {
  StackedMatrix::Band table;
  float token_multiplier;
  Loader::Norm shrink;
  StackedMatrix projection;
  float projection_multiplier;
  Loader::Norm norm;
  int width;

  void operator()(StepContext& context) const {
    const Workspace& workspace = context.workspace;
    const int tokens = context.step.token_count;
    embed(context.queue, lookup_in(table, token_multiplier, context, workspace.layer_inputs));
    project_normalised(context, shrink, projection, {tokens},
                       {.floats = workspace.products,
                        .stride = static_cast<size_t>(projection.rows),
                        .multiplier = projection_multiplier / kStreamShrink});
    add_normalised(context.queue,
                   {.products = workspace.products,
                    .gain = norm.gain,
                    .epsilon = norm.epsilon,
                    .residual = workspace.layer_inputs},
                   tokens * (projection.rows / width), width);
  }
};

/// Writes the gated input to `hidden`.
struct GateLayerInput {
  Loader::Norm shrink;
  StackedMatrix gate;
  int layer;

  void operator()(StepContext& context) const {
    const Workspace& workspace = context.workspace;
    const int tokens = context.step.token_count;
    const size_t width = gate.rows;
    project_normalised(
        context, shrink, gate, {tokens},
        {.floats = workspace.products, .stride = width, .multiplier = 1 / kStreamShrink});
    gate_values(context.queue,
                {workspace.products, workspace.layer_inputs + layer * width,
                 workspace.layer_input_stride, tokens, gate.rows, context.dtype, workspace.hidden});
  }
};

}  // namespace

void add_block(const LayerEmbeddings& block, PassBuilder& builder) {
  Loader& load = builder.load;
  builder.pass.add("layer_inputs",
                   EmbedForLayers{.table = load.matrix(block.tokens).bands.front(),
                                  .token_multiplier = block.token_multiplier,
                                  .shrink = shrinking_norm(load, block.projection.columns),
                                  .projection = load.matrix(block.projection),
                                  .projection_multiplier = block.projection_multiplier,
                                  .norm = load.norm(block.norm),
                                  .width = block.norm.gain.columns});
}

void add_block(const LayerInput& block, PassBuilder& builder) {
  Loader& load = builder.load;
  builder.pass.add("layer_inputs", GateLayerInput{shrinking_norm(load, block.gate.columns),
                                                  load.matrix(block.gate), block.layer});
  builder.pass.add("layer_inputs", AddToResidual{.linear = load.linear(block.down),
                                                 .norm = load.norm(block.output_norm),
                                                 .residual_gain = load.vector(block.residual_gain),
                                                 .is_on_every_gpu = true});
}

ScratchWidths scratch_widths(const LayerEmbeddings& block, const BackendOptions& /*options*/) {
  return {.products = block.projection.rows, .blas_products = block.projection.rows};
}

ScratchWidths scratch_widths(const LayerInput& block, const BackendOptions& /*options*/) {
  const int products = std::max(block.gate.rows, block.down.weight.rows);
  return {block.gate.rows, products, products};
}

}  // namespace cria::cuda
