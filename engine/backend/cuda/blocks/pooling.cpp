#include <utility>

#include "engine/backend/cuda/blocks/blocks.h"
#include "kernels/cuda/pool.h"

namespace cria::cuda {
namespace {

struct PoolTokens {
  Loader::Norm norm;

  void operator()(StepContext& context) const {
    const DeviceStep& step = context.step;
    const Workspace& workspace = context.workspace;
    pool(context.queue, {.norm = {.residual = workspace.residual,
                                  .gain = norm.gain,
                                  .shift = norm.shift,
                                  .epsilon = norm.epsilon,
                                  .pending = std::exchange(context.pending, {})},
                         .width = workspace.embedding_width,
                         .pieces = step.pieces,
                         .piece_count = step.piece_count,
                         .texts = step.texts,
                         .text_count = step.text_count,
                         .pages = step.pages,
                         .page_sums = workspace.page_sums,
                         .embeddings = workspace.embeddings});
  }
};

}  // namespace

void add_pooling(const Head& block, PassBuilder& builder) {
  builder.pass.add("pool", PoolTokens{builder.load.norm(block.norm)});
}

}  // namespace cria::cuda
