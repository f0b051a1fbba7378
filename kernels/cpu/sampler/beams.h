#pragma once

#include "kernels/cpu/thread_pool.h"
#include "kernels/sampling.h"

namespace cria::cpu {

/// Writes the sum that each token would give a beam to its row of `batch.adjusted`. The row's
/// `log_softmaxes` entry must be written; `counts` is as for `adjust_logits`.
void sum_beam(const SampleBatch& batch, int index, int32_t* counts);

/// Picks each search's candidates from those sums. `batch.sampled` must be written.
void select_candidates(ThreadPool& pool, const SampleBatch& batch);

}  // namespace cria::cpu
