#pragma once

// What the two attention kernels share, which is everything that decides a result's bits. A chunk
// is 128 keys, and a peak is a row's largest score. A warp works on 16 query rows (each one head of
// one token); a lane holds rows lane / 4 ("upper") and lane / 4 + 8 ("lower").
// Arithmetic is spelt out wherever the compiler could otherwise fuse it in one kernel only.

#include <limits>
#include <type_traits>

#include "kernels/cuda/attention/attention.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/warp.cuh"

namespace cria::cuda {

inline constexpr int kKeyTiles = kChunkKeys / 16;

/// The pages of a chunk that one warp of the block copies.
template <int Threads>
struct WarpPages {
  static constexpr int kCount = kChunkPages * kWarpSize / Threads;

  // The keys that are wanted, counted from the start of the chunk.
  int begin;
  int end;
  int ids[kCount];

  __device__ WarpPages(const int32_t* pages, int first_wanted, int key_count)
      : begin(first_wanted), end(key_count) {
#pragma unroll
    for (int nth = 0; nth < kCount; ++nth) {
      ids[nth] = first_key(nth) < end ? pages[first_key(nth) / kPageTokens] : 0;
    }
  }

  __device__ static int first_key(int nth) {
    return (nth * Threads / kWarpSize + warp_id()) * kPageTokens;
  }
};

/// A chunk of keys or values in shared memory.
template <int HeadDim>
struct ChunkBuffer {
  static constexpr int kRowPieces = HeadDim / kPieceElements;

  uint4 pieces[kChunkKeys * kRowPieces];

  /// Swizzled, so that one piece of 8 neighbouring rows covers all banks.
  __device__ static int index(int key, int piece) { return key * kRowPieces + (piece ^ (key % 8)); }

  /// The block starts copying. For a key that is not wanted it writes zeros: the cache holds
  /// anything there, and 0 times NaN is NaN.
  template <int Threads>
  __device__ void fetch(const Bits16* cache, const HeadShape& shape, int kv_head,
                        const WarpPages<Threads>& pages) {
#pragma unroll
    for (int nth = 0; nth < pages.kCount; ++nth) {
      const auto* from =
          reinterpret_cast<const uint4*>(cache + shape.page_offset(pages.ids[nth], kv_head));
#pragma unroll
      for (int first = 0; first < kPageTokens * kRowPieces; first += kWarpSize) {
        const int i = first + lane_id();
        const int key = pages.first_key(nth) + i / kRowPieces;
        copy_async(&pieces[index(key, i % kRowPieces)], from + i,
                   key >= pages.begin && key < pages.end);
      }
    }
    commit_copies();
  }
};

/// A lane's share of 16 query rows by 16 keys or dimensions: the accumulators of two `mma`s.
struct Tile {
  float4 left = {};
  float4 right = {};
};

/// Loads a lane's share of 16 queries, 16 dimensions to each of `fragments[i * Stride]`.
template <int HeadDim, int Stride>
__device__ void load_queries(const Bits16* upper_row, const Bits16* lower_row, uint4* fragments) {
  const uint32_t* upper = reinterpret_cast<const uint32_t*>(upper_row) + lane_id() % 4;
  const uint32_t* lower = reinterpret_cast<const uint32_t*>(lower_row) + lane_id() % 4;
#pragma unroll
  for (int i = 0; i < HeadDim / 16; ++i) {
    fragments[i * Stride] = {upper[8 * i], lower[8 * i], upper[8 * i + 4], lower[8 * i + 4]};
  }
}

/// Unscaled scores for `Tiles` tiles of keys from `first_tile` on.
template <class T, int Stride, int HeadDim, int Tiles>
__device__ void score(const uint4* queries, const ChunkBuffer<HeadDim>& keys, int first_tile,
                      Tile (&scores)[Tiles]) {
  const int row = 16 * first_tile + lane_id() % 8 + lane_id() / 16 * 8;
#pragma unroll
  for (int i = 0; i < HeadDim / 16; ++i) {
    const uint4 q = queries[i * Stride];
    const uint4* column = &keys.pieces[keys.index(row, 2 * i + lane_id() / 8 % 2)];
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile) {
      const uint4 k = load_matrices(column + 16 * tile * keys.kRowPieces);
      mma<T>(scores[tile].left, q, k.x, k.y);
      mma<T>(scores[tile].right, q, k.z, k.w);
    }
  }
}

/// Hides all but the `window` keys before `ends`, which count from the chunk's start (x for the
/// upper row, y for the lower).
template <int Tiles>
__device__ void mask(Tile (&scores)[Tiles], int first_tile, int2 ends, unsigned window) {
  // Unsigned, so that a key after the query wraps round to a distance beyond any window.
  const auto hidden = [&](int key, int end) {
    return static_cast<unsigned>(end - 1 - key) >= window;
  };
  const auto hide = [&](float4& values, int key) {
    if (hidden(key, ends.x)) values.x = -INFINITY;
    if (hidden(key + 1, ends.x)) values.y = -INFINITY;
    if (hidden(key, ends.y)) values.z = -INFINITY;
    if (hidden(key + 1, ends.y)) values.w = -INFINITY;
  };
#pragma unroll
  for (int tile = 0; tile < Tiles; ++tile) {
    const int key = 16 * (first_tile + tile) + lane_id() % 4 * 2;
    hide(scores[tile].left, key);
    hide(scores[tile].right, key + 8);
  }
}

template <int Tiles>
__device__ float2 row_peaks(const Tile (&scores)[Tiles]) {
  float2 peaks = {-INFINITY, -INFINITY};
#pragma unroll
  for (const Tile& tile : scores) {
    peaks.x =
        fmaxf(peaks.x, fmaxf(fmaxf(tile.left.x, tile.left.y), fmaxf(tile.right.x, tile.right.y)));
    peaks.y =
        fmaxf(peaks.y, fmaxf(fmaxf(tile.left.z, tile.left.w), fmaxf(tile.right.z, tile.right.w)));
  }
  return {warp_reduce<4>(peaks.x, Larger()), warp_reduce<4>(peaks.y, Larger())};
}

/// A key's softmax weight, relative to that of the highest score.
__device__ inline float weight_of(float score, float peak, float exponent_scale) {
  return fast_exp2(__fmul_rn(__fsub_rn(score, peak), exponent_scale));
}

/// Softmax weights, as the left operand of the product with the values.
template <class T>
__device__ uint4 weights_of(const Tile& scores, float2 peaks, float exponent_scale) {
  const auto weigh = [=](float first, float second, float peak) {
    if (peak == -INFINITY) peak = 0;  // a row that sees none of the chunk gets zeros, not NaN
    return pack<T>(weight_of(first, peak, exponent_scale), weight_of(second, peak, exponent_scale));
  };
  return {weigh(scores.left.x, scores.left.y, peaks.x),
          weigh(scores.left.z, scores.left.w, peaks.y),
          weigh(scores.right.x, scores.right.y, peaks.x),
          weigh(scores.right.z, scores.right.w, peaks.y)};
}

/// Each row's total, summed by the tensor core from the same rounded weights that multiply the
/// values.
template <class T>
__device__ float2 total_weights(const uint4 (&weights)[kKeyTiles]) {
  const uint32_t ones = pack<T>(1, 1);
  float4 totals = {};
#pragma unroll
  for (const uint4& tile : weights) mma<T>(totals, tile, ones, ones);
  return {totals.x, totals.z};
}

/// The weighted sum of the values in dimensions 16 * `dim_tile` and the next 15.
template <class T, int HeadDim>
__device__ Tile weigh_values(const uint4 (&weights)[kKeyTiles], const ChunkBuffer<HeadDim>& values,
                             int dim_tile) {
  const uint4* column = &values.pieces[values.index(lane_id() % 16, 2 * dim_tile + lane_id() / 16)];
  Tile sums;
#pragma unroll
  for (int tile = 0; tile < kKeyTiles; ++tile) {
    const uint4 v = load_matrices_transposed(column + 16 * tile * values.kRowPieces);
    mma<T>(sums.left, weights[tile], v.x, v.y);
    mma<T>(sums.right, weights[tile], v.z, v.w);
  }
  return sums;
}

/// One row's softmax over the chunks so far. A chunk that the row cannot see changes nothing.
class RunningSoftmax {
 public:
  __device__ void add_chunk(float chunk_peak, float chunk_total, float exponent_scale) {
    const float peak = fmaxf(peak_, chunk_peak);
    old_share_ = weight_of(peak_, peak, exponent_scale);
    new_share_ = weight_of(chunk_peak, peak, exponent_scale);
    peak_ = peak;
    merge(total_, chunk_total);
  }

  /// Folds a sum over the last chunk into the sum over those before it.
  __device__ void merge(float& sum, float chunk_sum) const {
    sum = fmaf(sum, old_share_, __fmul_rn(chunk_sum, new_share_));
  }

  [[nodiscard]] __device__ uint32_t finish(Dtype dtype, float first_sum, float second_sum) const {
    const float scale = __fdividef(1, total_);
    return pack(dtype, __fmul_rn(first_sum, scale), __fmul_rn(second_sum, scale));
  }

 private:
  float peak_ = std::numeric_limits<float>::lowest();  // finite, so that no share is NaN
  float total_ = 0;
  float old_share_ = 0;
  float new_share_ = 0;
};

/// Calls `call` with a value of the element type and the head size as a constant.
template <class Call>
void with_head_type(const AttentionArguments& arguments, const Call& call) {
  with_type(arguments.cache.dtype, [&](auto element) {
    if (arguments.cache.shape.head_dim == 64) {
      call(element, std::integral_constant<int, 64>());
    } else {
      call(element, std::integral_constant<int, 128>());
    }
  });
}

}  // namespace cria::cuda
