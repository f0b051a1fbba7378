#pragma once

#include <cstddef>
#include <span>

#include "kernels/cpu/thread_pool.h"
#include "kernels/dtype.h"

namespace cria::cpu {

struct Matrix {
  const Bits16* data = nullptr;  ///< [rows][columns]
  Dtype dtype = Dtype::bf16;
  int rows = 0;
  int columns = 0;
};

struct MatmulOutput {
  float* data = nullptr;  ///< [tokens][stride], the parts' rows one after another
  size_t stride = 0;
  bool accumulate = false;
  const float* bias = nullptr;  ///< One for each of the parts' rows, or null.
  float multiplier = 1;

  /// The same output from another element on, without the bias.
  [[nodiscard]] MatmulOutput from(size_t element) const {
    return {data + element, stride, accumulate, nullptr, multiplier};
  }
};

/// out[token][row] = or += multiplier * (dot(weights[row], x[token]) + bias[row]), with x as
/// [tokens][columns]. The weights are `parts`, one below another.
/// An element's order of summation depends only on the number of columns and the instruction set.
void matmul(ThreadPool& pool, std::span<const Matrix> parts, const float* x, int tokens,
            const MatmulOutput& out);

}  // namespace cria::cpu
