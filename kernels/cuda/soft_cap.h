#pragma once

#include <cstddef>

#include "kernels/cuda/queue.h"

namespace cria::cuda {

/// x = cap * tanh(x / cap), for the first `width` of each row of `values`, [rows][stride].
void soft_cap(const Queue& queue, float* values, int rows, int width, size_t stride, float cap);

}  // namespace cria::cuda
