#pragma once

#include "kernels/cpu/thread_pool.h"
#include "kernels/sampling.h"

namespace cria::cpu {

/// For the beam in row `index`, writes to `batch.adjusted` the sum of logprobs that each next token
/// would give it. Its `log_softmaxes` entry must be written; `counts` is as for `adjust_logits`.
void sum_beam(const SampleBatch& batch, int index, int32_t* counts);

/// Picks each beam search's candidates from those sums. `batch.sampled` must be written.
void select_candidates(ThreadPool& pool, const SampleBatch& batch);

}  // namespace cria::cpu
