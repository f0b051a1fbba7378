#pragma once

#include <memory>
#include <span>

#include "engine/backend/backend.h"

namespace cria::cuda {

/// One model on these GPUs. Each has a `CudaBackend` with its share, runs every step and samples
/// the same tokens, and the first sends them to the host. Once any has failed, every call throws.
std::unique_ptr<Backend> open_group(std::span<const int> ordinals, const Checkpoint& checkpoint,
                                    const BackendOptions& options);

}  // namespace cria::cuda
