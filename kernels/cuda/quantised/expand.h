#pragma once

#include <cstdint>

#include "kernels/cuda/matmul/matmul.h"

namespace cria::cuda {

inline constexpr int kLargestSliceStep = kMaxHeadDim;

/// A slice of a matrix starts at a multiple of this many rows, and so cuts no attention head.
inline int slice_step(const Matrix& weights) {
  constexpr int kLeast = 256;
  const int head_dim = 2 * weights.packed.pair_distance;
  return head_dim <= kMaxHeadDim ? round_up(kLeast, head_dim) : kLeast;
}

/// Decodes the tiles that hold a slice of `count` rows to f16, as [count][columns], for cuBLAS.
/// They are rows `first` on, unless the slice is too thin to hold a pair that far apart. Then they
/// are the low rows of pairs `first / 2` on, followed by their high rows.
void expand(const Queue& queue, const Matrix& weights, int first, int count, Bits16* out);

/// out[token][i] = x[token][order[i]], or 0 where that index is negative, for a matrix whose
/// columns are not its inputs in order. A row of `x` is `inputs` long, and one of `out` is
/// `columns`.
void gather_columns(const Queue& queue, const Bits16* x, const int32_t* order, int tokens,
                    int inputs, int columns, Bits16* out);

}  // namespace cria::cuda
