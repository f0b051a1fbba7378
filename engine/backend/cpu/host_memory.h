#pragma once

#include <cstddef>

namespace cria::cpu {

/// Bytes that the process could still take, within its container's limit.
size_t free_host_memory();

}  // namespace cria::cpu
