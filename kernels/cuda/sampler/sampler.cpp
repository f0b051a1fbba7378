#include "kernels/cuda/sampler/sampler.h"

namespace cria::cuda {

void sample(const Queue& queue, const SampleBatch& batch, const SampleWorkspace& workspace,
            SamplePlan plan) {
  // Masks arrive in a copy after the forward pass, which breaks the chain of kernels.
  scan_logits(plan.masks ? queue.unchained() : queue, batch, workspace);
  if (plan.truncates) select_cuts(queue, batch, workspace);
  if (plan.draws) race_kept(queue, batch, workspace);
  if (plan.searches) select_candidates(queue, batch, workspace);
  finish_rows(queue, batch, workspace);
}

}  // namespace cria::cuda
