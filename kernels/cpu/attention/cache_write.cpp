#include "kernels/cpu/attention/cache_write.h"

#include <algorithm>

namespace cria::cpu {
namespace {

template <int Size>
void hadamard(float* run, float factor) {
#pragma GCC unroll 8
  for (int distance = 1; distance < Size; distance *= 2) {
#pragma GCC unroll 32
    for (int i = 0; i < Size; ++i) {
      if ((i & distance) != 0) continue;
      const float low = run[i];
      run[i] = low + run[i + distance];
      run[i + distance] = low - run[i + distance];
    }
  }
  for (int i = 0; i < Size; ++i) run[i] *= factor;
}

/// Dimension i goes to element `first + i * stride` of the half.
void write_head(const LayerCache& cache, const float* head, std::byte* half, int token, int first,
                int stride) {
  const int head_dim = cache.shape.head_dim;
  if (!cache.eight_bit) {
    Bits16* out = reinterpret_cast<Bits16*>(half) + first;
    for (int dim = 0; dim < head_dim; ++dim) out[dim * stride] = narrow_f16(head[dim]);
    return;
  }
  int8_t* out = reinterpret_cast<int8_t*>(half) + first;
  for (int begin = 0; begin < head_dim; begin += kScaleDims) {
    const int end = std::min(begin + kScaleDims, head_dim);
    uint32_t largest = 0;
    for (int dim = begin; dim < end; ++dim) {
      largest = std::max(largest, CodeScale::magnitude(head[dim]));
    }
    const CodeScale scale(largest);
    reinterpret_cast<Bits16*>(half + cache.scales_offset(begin))[token] = scale.bits;
    for (int dim = begin; dim < end; ++dim) out[dim * stride] = scale.code(head[dim]);
  }
}

}  // namespace

void spread_outliers(float* heads, int count, int head_dim, bool are_keys) {
  const auto factor = [&](int run) {
    return are_keys ? spread_key_factor(run) : kSpreadQueryFactor;
  };
  for (float* head = heads; head != heads + count * head_dim; head += head_dim) {
    int dim = 0;
    for (; dim + kScaleDims <= head_dim; dim += kScaleDims)
      hadamard<kScaleDims>(head + dim, factor(kScaleDims));
    if (dim < head_dim) hadamard<kHeadDimStep>(head + dim, factor(kHeadDimStep));
  }
}

void write_to_cache(const LayerCache& cache, int index, const float* key, const float* value) {
  const int page = index / kPageTokens;
  const int token = index % kPageTokens;
  const int head_dim = cache.shape.head_dim;
  for (int head = 0; head < cache.shape.kv_heads; ++head, key += head_dim, value += head_dim) {
    write_head(cache, key, cache.half(page, head, false), token, token, kPageTokens);
    write_head(cache, value, cache.half(page, head, true), token, token * head_dim, 1);
  }
}

}  // namespace cria::cpu
