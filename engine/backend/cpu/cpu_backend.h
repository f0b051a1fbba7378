#pragma once

#include <memory>

#include "engine/backend/backend.h"

namespace cria {

BackendInfo plan_cpu_backend(const Checkpoint& checkpoint, const BackendOptions& options);

std::unique_ptr<Backend> open_cpu_backend(const Checkpoint& checkpoint,
                                          const BackendOptions& options);

}  // namespace cria
