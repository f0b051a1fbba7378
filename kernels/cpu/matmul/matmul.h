#pragma once

#include <cstddef>
#include <span>

#include "kernels/cpu/matmul/matrix.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/routing.h"

namespace cria::cpu {

/// Whether a matmul may round its input, and the optional instructions that it then uses. The
/// default rounds nothing.
struct Rounding {
  bool to_int8 = false;           ///< In blocks of 32 columns, for quantised weights.
  bool int8_dot_product = false;  ///< Whether to use VNNI or Arm's SDOT for those.
  bool to_bf16 = false;           ///< For bf16 weights, with AVX-512's dot product.

  /// All that pays on this processor.
  static Rounding fastest();
};

struct MatmulInput {
  const float* x = nullptr;  ///< [tokens][columns]
  int tokens = 0;
  Rounding rounding;
  std::byte* space = nullptr;     ///< Scratch for [tokens][columns] floats.
  const int32_t* rows = nullptr;  ///< Each token's row of `x`. Null if that is its index.
};

struct MatmulOutput {
  float* data = nullptr;  ///< [tokens][stride], the parts' rows one after another
  size_t stride = 0;
  bool accumulate = false;
  const float* bias = nullptr;  ///< One for each of the parts' rows, or null.
  float multiplier = 1;

  [[nodiscard]] MatmulOutput from(size_t token, size_t row) const {
    return {data + token * stride + row, stride, accumulate, bias == nullptr ? nullptr : bias + row,
            multiplier};
  }
};

/// out[token][row] = or += multiplier * (dot(weights[row], x[token]) + bias[row]). The weights are
/// `parts`, one below another. An element is summed in the order of the columns, so its bits do not
/// depend on the other tokens or on the number of threads.
void matmul(ThreadPool& pool, std::span<const Matrix> parts, const MatmulInput& input,
            const MatmulOutput& out);

/// `matmul` of each run's tokens by its own expert. `experts` has `parts_each` for one expert after
/// another, all with the first one's shapes and formats. The runs cover the tokens, in order.
void expert_matmul(ThreadPool& pool, std::span<const Matrix> experts, size_t parts_each,
                   std::span<const ExpertRun> runs, const MatmulInput& input,
                   const MatmulOutput& out);

}  // namespace cria::cpu
