#pragma once

#include <vector_types.h>

#include <cstdint>

#include "kernels/attention/layer_cache.h"
#include "kernels/attention/query_growth.h"
#include "kernels/cuda/embed.h"
#include "kernels/cuda/queue.h"

namespace cria::cuda {

/// Where a step's keys and values go, and how RoPE turns its keys and queries.
struct HeadTargets {
  LayerCache cache;
  /// [tokens] negative for padding, which fills a batch to a CUDA graph's size
  const int32_t* cache_indices = nullptr;
  /// A cosine and a sine for each of a head's first `rotated_pairs`, for one token after another.
  /// Dimension i turns together with i + `rotated_pairs`.
  const float2* rotations = nullptr;
  int rotation_stride = 0;
  int rotated_pairs = 0;
};

/// Gains for an RMS norm of each head of q and of k, or null.
struct HeadNorms {
  const float* query_gain = nullptr;  ///< [head_dim]
  const float* key_gain = nullptr;    ///< [head_dim]
  float epsilon = 0;
  bool of_values = false;  ///< Whether each head of v has one too, with no gain.
};

struct HeadArguments {
  const float* products = nullptr;  ///< [tokens][q, k, v]
  int tokens = 0;
  const float* bias = nullptr;  ///< [q, k, v], or null
  HeadNorms norms;
  HeadTargets targets;
  bool spreads_outliers = false;  ///< See `kSpreadQueryFactor`.
  Bits16* queries = nullptr;      ///< [tokens][heads][head_dim], in the cache's `dtype`
  QueryGrowth growth;
  const StepToken* step_tokens = nullptr;  ///< [tokens], if there is any growth
  /// How many of k and v the products and the bias have. With 1, k serves as v too. With 0, nothing
  /// is cached.
  int kv_parts = 2;

  [[nodiscard]] CRIA_HOST_DEVICE int heads_to_write() const {
    return targets.cache.shape.heads + (kv_parts > 0 ? 2 * targets.cache.shape.kv_heads : 0);
  }
};

/// What a matmul's qkv epilogue does, and what it cannot, since none of its warps holds a whole
/// head: norms before RoPE, RoPE on part of a head, and rounding to 8 bits. It also applies
/// the queries' growth.
void finish_heads(const Queue& queue, const HeadArguments& arguments);

}  // namespace cria::cuda
