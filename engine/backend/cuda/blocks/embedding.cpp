#include <utility>
#include <vector>

#include "engine/backend/cuda/blocks/blocks.h"
#include "kernels/cuda/embed.h"

namespace cria::cuda {
namespace {

/// One launch, which also works out the tokens' rotations for every attention block.
struct Embed {
  StackedMatrix::Band tokens;
  const Bits16* positions;  // null unless they are learned
  float multiplier;

  void operator()(const StepContext& context) const {
    const Workspace& workspace = context.workspace;
    EmbedArguments arguments = lookup_in(tokens, multiplier, context, workspace.residual);
    arguments.positions = positions;
    arguments.frequencies = workspace.attention.frequencies;
    arguments.rotation_count = workspace.attention.rotation_count;
    arguments.rotations = workspace.attention.rotations;
    // A plain launch, which waits for the step's upload. Later kernels may start before the one
    // ahead of them has ended, and can then read the step without waiting.
    embed(context.queue.unchained(), arguments);
  }
};

/// Learned positions are a small table, which the kernel reads only in 16 bits.
Tensor unquantised(const Tensor& table) {
  if (!table.quantised) return table;
  const Quantised& quantised = *table.quantised;
  const std::vector<int32_t> order = quantised.column_order();
  const RowReader read = quantised.open();
  std::vector<float> values(table.size());
  QuantisedRow row(quantised.format, table.columns);
  std::vector<float> weights(table.columns);
  for (int index = 0; index < table.rows; ++index) {
    read(index, {&row, 1});
    row.dequantise(quantised.format, weights);
    float* out = &values[static_cast<size_t>(index) * table.columns];
    for (int i = 0; i < table.columns; ++i) out[order.empty() ? i : order[i]] = weights[i];
  }
  return matrix_of(std::move(values), table.rows, table.columns);
}

}  // namespace

EmbedArguments lookup_in(const StackedMatrix::Band& table, float multiplier,
                         const StepContext& context, float* out) {
  return {.table = table.matrix.data,
          .packed_table = table.matrix.packed,
          .column_order = table.column_order,
          .dtype = table.matrix.dtype,
          .width = table.matrix.columns,
          .multiplier = multiplier,
          .tokens = context.step.tokens,
          .cache_indices = context.step.cache_indices,
          .token_count = context.step.token_count,
          .slot_tokens = context.workspace.sampler.batch.slot_tokens,
          .residual = out,
          .history = context.cache.history};
}

void add_block(const Embedding& block, PassBuilder& builder) {
  Embed embed{.tokens = builder.load.token_table().bands.front(), .multiplier = block.multiplier};
  if (!block.positions.empty()) {
    embed.positions = builder.load.matrix(unquantised(block.positions)).bands.front().matrix.data;
  }
  builder.pass.add("embed", embed);
}

}  // namespace cria::cuda
