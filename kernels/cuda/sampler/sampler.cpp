#include "kernels/cuda/sampler/sampler.h"

namespace cria::cuda {

void sample(const Queue& queue, const SampleBatch& batch, const SampleWorkspace& workspace,
            SamplePlan plan) {
  // Masks are copied in just before this, and a dependent launch has to follow a kernel.
  scan_logits(plan.masks ? queue.unchained() : queue, batch, workspace);
  if (plan.truncates) select_cuts(queue, batch, workspace);
  if (plan.draws) race_kept(queue, batch, workspace);
  if (plan.searches) select_candidates(queue, batch, workspace);
  finish_rows(queue, batch, workspace);
}

}  // namespace cria::cuda
