#include "engine/backend/cuda/blocks/blocks.h"
#include "engine/backend/cuda/projection.h"
#include "kernels/cuda/soft_cap.h"

namespace cria::cuda {
namespace {

/// Only for the tokens whose logits the step asks for.
struct ProjectLogits {
  Loader::Norm norm;
  StackedMatrix weight;
  float multiplier;
  float cap;

  void operator()(StepContext& context) const {
    const DeviceStep& step = context.step;
    if (step.row_count == 0) return;
    const SamplerBuffers& sampler = context.workspace.sampler;
    project_normalised(context, norm, weight, {step.row_count, step.logit_tokens},
                       {.kind = Epilogue::Kind::store,
                        .floats = sampler.logits,
                        .stride = sampler.batch.stride,
                        .multiplier = multiplier});
    if (cap == 0) return;
    soft_cap(context.queue, sampler.logits, step.row_count, weight.rows, sampler.batch.stride, cap);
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

}  // namespace cria::cuda
