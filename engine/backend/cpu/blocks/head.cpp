#include "engine/backend/cpu/blocks/blocks.h"
#include "engine/backend/cpu/projection.h"
#include "kernels/cpu/activation.h"

namespace cria::cpu {
namespace {

/// Only for the tokens whose logits the step asks for.
struct ProjectLogits {
  Loader::Norm norm;
  Loader::Matrix weight;
  float multiplier;
  float cap;

  void operator()(const StepContext& context) const {
    const Workspace& workspace = context.workspace;
    const std::vector<int32_t>& tokens = context.step.logit_tokens;
    const auto rows = static_cast<int>(tokens.size());
    if (rows == 0) return;
    context.pool.run(rows, [&](size_t row) { normalise(workspace, norm, tokens[row], row); });
    matmul(context.pool, weight, context.input(workspace.normalised, rows),
           {.data = workspace.logits.data(),
            .stride = workspace.logit_stride,
            .multiplier = multiplier});
    if (cap == 0) return;
    int width = 0;
    for (const Matrix& part : weight) width += part.rows;
    context.pool.run(rows, [&](size_t row) {
      soft_cap(&workspace.logits[row * workspace.logit_stride], width, cap);
    });
  }
};

}  // namespace

void add_block(const Head& block, PassBuilder& builder) {
  if (block.pools) return add_pooling(block, builder);
  Loader& load = builder.load;
  builder.pass.add(
      "logits", ProjectLogits{load.norm(block.norm),
                              block.weight.empty() ? load.token_table() : load.matrix(block.weight),
                              block.multiplier, block.soft_cap});
}

}  // namespace cria::cpu
