#pragma once

#include <vector_types.h>

#include <cstddef>

#include "kernels/cuda/attention/heads.h"
#include "kernels/cuda/queue.h"
#include "kernels/dtype.h"

namespace cria::cuda {

/// What becomes of a matmul's fp32 products, y[token][row] + bias[row], while they are in
/// registers. The result goes to `floats` in fp32, or to `halves` in 16 bits.
struct Epilogue {
  enum class Kind {
    store,   ///< floats = multiplier * y
    add,     ///< floats += multiplier * y
    swiglu,  ///< halves = silu(gate) * up; the gate's rows come first, then as many for up
    geglu,   ///< halves = multiplier * gelu(gate) * up, with the rows as for swiglu
    gelu,    ///< halves = gelu(y), in the tanh form
    qkv,     ///< Applies RoPE to q and k; q goes to `halves`, k and v to the cache.
  };

  Kind kind = Kind::store;
  const float* bias = nullptr;  ///< [rows], or null
  float* floats = nullptr;      ///< [tokens][stride]
  Bits16* halves = nullptr;     ///< [tokens][stride]
  size_t stride = 0;
  Dtype dtype = Dtype::bf16;  ///< Of `halves`. For qkv it is the cache's.
  float multiplier = 1;

  /// For qkv. The cache has 16 bits, and RoPE turns all of a head or none of it.
  HeadTargets heads;

  [[nodiscard]] CRIA_HOST_DEVICE bool gated() const {
    return kind == Kind::swiglu || kind == Kind::geglu;
  }
};

/// Applies an epilogue to products that are in memory as [tokens][rows], such as cuBLAS's.
void apply_epilogue(const Queue& queue, const float* products, int tokens, int rows,
                    const Epilogue& epilogue);

}  // namespace cria::cuda
