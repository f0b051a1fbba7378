#pragma once

// Top-k and top-p the usual way, by a CUB radix sort of the whole vocabulary. It is the reference
// that the tests and the benchmark compare the sampler with, and is not part of the engine.

#include <cstddef>

#include "kernels/cuda/sampler/sampler.h"

namespace cria::cuda {

size_t full_sort_bytes(int rows, int vocab_size);

/// As `sample`. `scratch` is device memory of `full_sort_bytes`.
void sample_by_full_sort(const Queue& queue, const SampleBatch& batch,
                         const SampleWorkspace& workspace, std::byte* scratch);

}  // namespace cria::cuda
