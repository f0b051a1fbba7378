#pragma once

#include <cstdint>

#include "kernels/cuda/matmul/matmul.h"

namespace cria::cuda {

/// A slice of a matrix starts at a multiple of this many rows, and so cuts no attention head.
inline constexpr int kSliceRowStep = 256;

/// Decodes the tiles that hold a slice of `count` rows to f16, as [count][columns], for cuBLAS.
/// They are rows `first` on, unless the slice is too thin to hold a pair that far apart. Then they
/// are the low rows of pairs `first / 2` on, followed by their high rows.
void expand(const Queue& queue, const Matrix& weights, int first, int count, Bits16* out);

/// out[token][i] = x[token][order[i]], for a matrix whose columns are sorted by group.
void gather_columns(const Queue& queue, const Bits16* x, const int32_t* order, int tokens,
                    int columns, Bits16* out);

}  // namespace cria::cuda
