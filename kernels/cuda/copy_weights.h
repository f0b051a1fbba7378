#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/queue.h"

namespace cria::cuda {

/// Copies `count` matrices of `bytes` each, a multiple of 16, from pinned host memory. Unless
/// `uses` is null, it leaves out those whose entry there, on the device, is 0. A matmul fetches its
/// weights before it waits, so the one that reads the copy must not be chained to it.
void copy_weights(const Queue& queue, const std::byte* from, size_t bytes, int count,
                  const int32_t* uses, std::byte* to);

}  // namespace cria::cuda
