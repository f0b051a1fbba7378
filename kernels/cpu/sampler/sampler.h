#pragma once

#include "kernels/cpu/thread_pool.h"
#include "kernels/sampling.h"

namespace cria::cpu {

/// Turns each row of logits into a token, by the rules in docs/decoding.md.
void sample(ThreadPool& pool, const SampleBatch& batch);

}  // namespace cria::cpu
