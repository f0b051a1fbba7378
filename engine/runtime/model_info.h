#pragma once

#include "cria/info.h"
#include "engine/backend/backend.h"

namespace cria {

/// The fields that need no device.
ModelInfo describe_model(const Checkpoint& checkpoint, const BackendOptions& options);

/// All of them. `draft` is what a draft model takes.
ModelInfo describe_model(const Checkpoint& checkpoint, const BackendOptions& options,
                         const BackendInfo& backend, const Capacity& draft);

}  // namespace cria
