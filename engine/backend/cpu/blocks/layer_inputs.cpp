#include "engine/backend/cpu/blocks/blocks.h"
#include "engine/backend/cpu/projection.h"
#include "kernels/cpu/activation.h"
#include "kernels/cpu/norm.h"

namespace cria::cpu {
namespace {

/// Writes [tokens][layers][width] to `layer_inputs`.
struct EmbedForLayers {
  Matrix table;
  float token_multiplier;
  Loader::Matrix projection;
  float projection_multiplier;
  Loader::Norm norm;

  void operator()(const StepContext& context) const {
    const Workspace& workspace = context.workspace;
    const size_t stride = workspace.layer_input_stride;
    matmul(context.pool, projection, context.input(workspace.residual, context.tokens()),
           {.data = workspace.layer_inputs.data(),
            .stride = stride,
            .multiplier = projection_multiplier});
    const auto width = static_cast<int>(norm.gain.size());
    context.pool.run(context.tokens(), [&](size_t row) {
      float* inputs = &workspace.layer_inputs[row * stride];
      for (float* input = inputs; input != inputs + stride; input += width) {
        rms_norm(input, norm.gain.data(), width, norm.epsilon, input);
      }
      float* looked_up = &workspace.projected[row * stride];
      read_row(table, resolve_token(context.step.tokens[row], workspace.slot_tokens.data()),
               looked_up);
      add_multiple(looked_up, token_multiplier, stride, inputs);
    });
  }
};

/// Writes the gated input to `hidden`.
struct GateLayerInput {
  Loader::Matrix gate;
  size_t layer;

  void operator()(const StepContext& context) const {
    const Workspace& workspace = context.workspace;
    const size_t width = gate.front().rows;
    matmul(context.pool, gate, context.input(workspace.residual, context.tokens()),
           {.data = workspace.projected.data(), .stride = width});
    context.pool.run(context.tokens(), [&](size_t row) {
      geglu(&workspace.projected[row * width],
            &workspace.layer_inputs[row * workspace.layer_input_stride + layer * width],
            static_cast<int>(width), 1, &workspace.hidden[row * width]);
    });
  }
};

}  // namespace

void add_block(const LayerEmbeddings& block, PassBuilder& builder) {
  Loader& load = builder.load;
  builder.pass.add("layer_inputs",
                   EmbedForLayers{load.matrix(block.tokens).front(), block.token_multiplier,
                                  load.matrix(block.projection), block.projection_multiplier,
                                  load.norm(block.norm)});
}

void add_block(const LayerInput& block, PassBuilder& builder) {
  Loader& load = builder.load;
  builder.pass.add("layer_inputs",
                   GateLayerInput{load.matrix(block.gate), static_cast<size_t>(block.layer)});
  builder.pass.add("layer_inputs",
                   AddToResidual{.linear = load.linear(block.down),
                                 .norm = load.norm(block.output_norm),
                                 .residual_gain = load.vector(block.residual_gain)});
}

ScratchWidths scratch_widths(const LayerEmbeddings& block) {
  const size_t width = block.projection.rows;
  return {.projected = width, .layer_inputs = width};
}

ScratchWidths scratch_widths(const LayerInput& block) {
  const size_t width = block.gate.rows;
  return {.projected = width, .hidden = width};
}

}  // namespace cria::cpu
