#pragma once

#include "kernels/attention/layer_cache.h"

namespace cria::cpu {

/// In place, over [count][head_dim]; see `kSpreadQueryFactor`.
void spread_outliers(float* heads, int count, int head_dim, bool are_keys);

/// Stores a token at a cache index, in f16 or 8 bits. `key` and `value` are [kv_heads][head_dim].
/// Within their halves of a page, values are [token][dimension]. Keys are [dimension][token], so
/// that a vector holds one dimension of several tokens, and a score needs no sum across lanes.
void write_to_cache(const LayerCache& cache, int index, const float* key, const float* value);

}  // namespace cria::cpu
