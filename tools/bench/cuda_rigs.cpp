#include "tools/bench/cuda_rigs.h"

#include "engine/backend/modules.h"

namespace cria::bench {
namespace {

/// Null in a build, or on a machine, without CUDA.
const CudaRigs* cuda_rigs() {
  std::string ignored;
  return load_module<const CudaRigs>("libcria_cuda_rigs.so", ignored);
}

}  // namespace

bool has_cuda_device(int ordinal) {
  const CudaRigs* rigs = cuda_rigs();
  return rigs != nullptr && rigs->has_device(ordinal);
}

std::unique_ptr<SamplerRig> make_cuda_sampler_rig(const SamplerInput& input, int ordinal) {
  const CudaRigs* rigs = cuda_rigs();
  return rigs != nullptr ? rigs->make_sampler_rig(input, ordinal) : nullptr;
}

Packing make_cuda_packing(const Capacity& capacity, const HeadShape& shape) {
  const CudaRigs* rigs = cuda_rigs();
  return rigs != nullptr ? rigs->make_packing(capacity, shape) : Packing();
}

AttentionFacts cuda_attention_facts(const AttentionLayout& layout, const Capacity& capacity,
                                    const Step& step) {
  const CudaRigs* rigs = cuda_rigs();
  return rigs != nullptr ? rigs->attention_facts(layout, capacity, step) : AttentionFacts();
}

}  // namespace cria::bench
