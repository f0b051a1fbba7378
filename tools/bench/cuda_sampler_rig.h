#pragma once

#include "tools/bench/sampler_rig.h"

namespace cria::bench {

/// Only within libcria_cuda_rigs.so. Others call `make_cuda_sampler_rig`.
std::unique_ptr<SamplerRig> open_cuda_sampler_rig(const SamplerInput& input, int ordinal);

}  // namespace cria::bench
