#pragma once

#include <cstdint>

#include "engine/model/tensor.h"
#include "kernels/named_formats.h"

namespace cria::bench {

/// A matrix with random codes and scales, whose weights have a deviation of about `deviation`.
/// Each row follows from the seed and its index, so it takes no memory.
Tensor random_quantised(const NamedFormat& named, int rows, int columns, float deviation,
                        uint64_t seed);

}  // namespace cria::bench
