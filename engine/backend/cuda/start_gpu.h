#pragma once

#include "engine/backend/cuda/resources.h"

namespace cria::cuda {

struct StartedGpu {
  OwnedStream stream;
  Queue queue;  ///< On `stream`.
  MemoryState memory;
};

/// Makes it the calling thread's device. Throws `GpuUnavailable`.
StartedGpu start_gpu(int ordinal);

}  // namespace cria::cuda
