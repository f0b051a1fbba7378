#pragma once

// What a model will take of the current GPU, and whether the GPU can give it.

#include "engine/backend/cache_layout.h"
#include "engine/backend/cuda/group/peers.h"
#include "engine/backend/cuda/offload.h"
#include "engine/backend/cuda/resources.h"
#include "kernels/cuda/attention/copy_pages.h"

namespace cria::cuda {

struct GpuPlan {
  BackendInfo info;
  Offload offload;
};

/// Describes the device and fits the defaults to its free memory, keeping nothing allocated. If the
/// model would fit but for what others hold there, the error is a `GpuUnavailable`.
GpuPlan plan_device(const Queue& queue, const MemoryState& memory, const Checkpoint& checkpoint,
                    const BackendOptions& given);

/// The plan cannot know how the driver rounds allocations, or what cuBLAS takes. So the cache comes
/// last, and one of default size shrinks if less is left than was planned, on any of the `peers`
/// too.
KvCache allocate_cache(DeviceMemory& memory, const CacheLayout& layout,
                       const BackendOptions& options, const Peers* peers, Capacity& capacity);

}  // namespace cria::cuda
