#pragma once

#include <vector_types.h>

#include <cstddef>

#include "kernels/cuda/experts/routing.h"
#include "kernels/cuda/matmul/epilogue.h"
#include "kernels/cuda/norm.h"
#include "kernels/cuda/quantised/packed.h"
#include "kernels/cuda/queue.h"
#include "kernels/dtype.h"

namespace cria::cuda {

/// Up to this many tokens, a matmul reads its weights once, and its time goes to that.
inline constexpr int kMostStreamedTokens = 64;

struct Matrix {
  const Bits16* data = nullptr;  ///< [rows][columns], unless it is quantised
  Dtype dtype = Dtype::bf16;     ///< Quantised weights are decoded to f16.
  int rows = 0;
  int columns = 0;  ///< A multiple of 8, or of 32 if it is quantised.
  PackedMatrix packed;

  [[nodiscard]] bool quantised() const { return packed.parts[0].data != nullptr; }
};

/// Where the blocks of a split-k matmul leave their partial sums.
struct MatmulWorkspace {
  static constexpr size_t kCounters = 512;
  static constexpr size_t kPartials = size_t{2} << 20;

  unsigned* counters = nullptr;  ///< Zero before the first use, and after each.
  float4* partials = nullptr;
};

/// epilogue(x * weights^T) on tensor cores, with x as [tokens][columns]. Built to stream the
/// weights at the speed of memory for up to 64 tokens, but takes any number. An element's order of
/// summation depends only on the weights' shape, so a token's result is the same in any batch.
void matmul(const Queue& queue, const Matrix& weights, const Bits16* x, int tokens,
            const Epilogue& epilogue, const MatmulWorkspace& workspace);

/// `matmul` with an `add` epilogue, bit for bit, once the result has gone to the next norm as
/// `NormInput::pending`. A split-k matmul then only stores each split's sums, and the norm, which
/// reads every row anyway, adds them on many multiprocessors at once. They are in `workspace`, so
/// no other matmul may come between.
[[nodiscard]] PartialSums residual_matmul(const Queue& queue, const Matrix& weights,
                                          const Bits16* x, int tokens, const Epilogue& epilogue,
                                          const MatmulWorkspace& workspace);

/// `normalise` into `scratch`, then `matmul`, bit for bit; an RMS norm of a few tokens takes no
/// launch of its own.
void norm_matmul(const Queue& queue, const Matrix& weights, const NormInput& input, int tokens,
                 const Epilogue& epilogue, const MatmulWorkspace& workspace, Bits16* scratch);

/// What a matmul of experts multiplies.
struct ExpertInput {
  Routing routing;
  size_t expert_bytes = 0;  ///< From one expert's weights to the next's.
  const Bits16* x = nullptr;
  /// Whether `x` has a row for each token, and the matmul may come right after `route`. Otherwise
  /// it has one for each place, and a kernel that waited for `route` has come between.
  bool by_token = false;
};

/// How many splits of the columns fill the card, when a lone token's experts have so many rows
/// each.
int expert_splits(int rows, int chosen);

/// `matmul` of each place by its own expert, of which `weights` is the first. Only the chosen ones
/// are read, once for each run. The epilogue's tokens are the places, and with several `splits`,
/// which it can only store, all the places again for each.
void expert_matmul(const Queue& queue, const Matrix& weights, const ExpertInput& input, int splits,
                   const Epilogue& epilogue);

}  // namespace cria::cuda
