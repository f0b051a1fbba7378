#pragma once

#include <memory>

#include "engine/backend/backend.h"

namespace cria {

std::unique_ptr<Backend> open_cpu_backend(const Checkpoint& checkpoint,
                                          const BackendOptions& options);

}  // namespace cria
