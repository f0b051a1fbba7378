#include "kernels/cuda/sampler.h"

namespace cria::cuda {

void sample(const Queue& queue, const SampleBatch& batch, const SampleWorkspace& workspace,
            SamplePlan plan) {
  scan_logits(queue, batch, workspace);
  if (plan.truncates) select_cuts(queue, batch, workspace);
  if (plan.draws) race_kept(queue, batch, workspace);
  finish_rows(queue, batch, workspace);
}

}  // namespace cria::cuda
