#pragma once

#include <functional>
#include <memory>

#include "engine/backend/backend.h"
#include "tools/bench/sampler_rig.h"

namespace cria::bench {

/// What the CUDA back end does to a step on the host before sending it.
using Packing = std::function<void(const Step&)>;

/// It needs no GPU, but is empty without the CUDA runtime.
Packing make_cuda_packing(const Capacity& capacity, const HeadShape& shape);

/// What libcria_cuda_rigs.so exports, for the functions of the same names to call.
struct CudaRigs {
  bool (*has_device)(int ordinal);
  std::unique_ptr<SamplerRig> (*make_sampler_rig)(const SamplerInput& input, int ordinal);
  Packing (*make_packing)(const Capacity& capacity, const HeadShape& shape);
};

}  // namespace cria::bench
