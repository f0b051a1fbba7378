#pragma once

#include <cstddef>

#include "tools/check/checks.h"

namespace cria::check {

/// This build, the system, the CPU, and the environment variables that steer a GPU.
Facts describe_host();

/// Bytes that the process could still take, within its container's limit.
size_t free_host_memory();

}  // namespace cria::check
