#include "tools/bench/sampler_rig.h"

namespace cria::bench {

bool has_cuda_device(int) { return false; }

std::unique_ptr<SamplerRig> make_cuda_sampler_rig(const SamplerInput&, int) { return nullptr; }

}  // namespace cria::bench
