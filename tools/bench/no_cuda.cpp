// Stands in for the CUDA rigs in a build with no CUDA compiler.

#include "tools/bench/ceilings.h"
#include "tools/bench/cuda_packing.h"
#include "tools/bench/sampler_rig.h"

namespace cria::bench {

bool has_cuda_device(int) { return false; }

std::unique_ptr<SamplerRig> make_cuda_sampler_rig(const SamplerInput&, int) { return nullptr; }

std::function<void(const Step&)> make_cuda_packing(const Capacity&, const HeadShape&) { return {}; }

Ceilings measure_cuda_ceilings(int) { return {}; }

}  // namespace cria::bench
