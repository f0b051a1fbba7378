#pragma once

// A warp's arithmetic on one chunk of 128 keys. It works on 16 query rows, each one head of one
// token, and a lane holds rows lane / 4 ("upper") and lane / 4 + 8 ("lower"). Where a float2 or an
// int2 stands for both, x is the upper.

#include "kernels/cuda/attention/stages.cuh"

namespace cria::cuda {

inline constexpr int kKeyTiles = kChunkKeys / 16;
inline constexpr int kSliceTiles = kSliceDims / 16;

/// A lane's share of 16 query rows by 16 keys or dimensions: the accumulators of two `mma`s.
struct Tile {
  float4 left = {};
  float4 right = {};
};

/// Adds a slice's part of the products with `Tiles` tiles of keys from `first_tile` on. `queries`
/// are the slice's dimensions, as `mma` takes them.
template <class T, int Tiles>
__device__ void add_products(const uint4 (*queries)[kWarpSize], const Slice& keys, int first_tile,
                             Tile (&products)[Tiles]) {
  const int row = 16 * first_tile + lane_id() % 8 + lane_id() / 16 * 8;
#pragma unroll
  for (int i = 0; i < kSliceTiles; ++i) {
    const uint4 q = load_whole_piece(&queries[i][lane_id()]);
    const uint4* column = &keys.pieces[Slice::index(row, 2 * i + lane_id() / 8 % 2)];
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile) {
      const uint4 k = load_matrices(column + 16 * tile * Slice::kRowPieces);
      mma<T>(products[tile].left, q, k.x, k.y);
      mma<T>(products[tile].right, q, k.z, k.w);
    }
  }
}

/// Calls `visit(value, key, is_lower)` for each of the lane's values. Keys count from its first.
template <int Tiles, class Visit>
__device__ void for_each_score(Tile (&scores)[Tiles], const Visit& visit) {
  const auto visit_quad = [&](float4& quad, int key) {
    visit(quad.x, key, false);
    visit(quad.y, key + 1, false);
    visit(quad.z, key, true);
    visit(quad.w, key + 1, true);
  };
#pragma unroll
  for (int tile = 0; tile < Tiles; ++tile) {
    visit_quad(scores[tile].left, 16 * tile);
    visit_quad(scores[tile].right, 16 * tile + 8);
  }
}

/// Turns products into exponents. `tanh.approx` errs by 2^-11, which a cap of 50 would make 2% of a
/// weight, so the tanh is 1 - 2 / (e^2x + 1).
template <int Tiles>
__device__ void apply_rule(Tile (&scores)[Tiles], const ScoreRule& rule) {
  for_each_score(scores, [&](float& x, int, bool) { x = __fmul_rn(x, rule.multiplier); });
  if (rule.cap == 0) return;
  for_each_score(scores, [&](float& x, int, bool) {
    const float power = fast_exp2(__fmul_rn(x, 2 * std::numbers::log2e_v<float>));
    x = fmaf(__fdividef(-2, __fadd_rn(power, 1)), rule.cap, rule.cap);
  });
}

/// Hides all but the `window` keys up to each row's own, whose positions count from the first tile.
template <int Tiles>
__device__ void mask(Tile (&scores)[Tiles], int2 positions, int window) {
  const unsigned reach = window > 0 ? window : INT32_MAX;
  positions = {positions.x - lane_id() % 4 * 2, positions.y - lane_id() % 4 * 2};
  // Rows are in no order, since they may be of different sequences.
  if (min(positions.x, positions.y) >= 16 * Tiles &&
      static_cast<unsigned>(max(positions.x, positions.y)) < reach) {
    return;
  }
  for_each_score(scores, [&](float& x, int key, bool is_lower) {
    // Unsigned, so that a key after the query wraps round to a distance beyond any window.
    if (static_cast<unsigned>((is_lower ? positions.y : positions.x) - key) >= reach) x = -INFINITY;
  });
}

template <int Tiles>
__device__ float2 highest_of(Tile (&scores)[Tiles]) {
  float2 highest = {-INFINITY, -INFINITY};
  for_each_score(scores, [&](float x, int, bool is_lower) {
    float& row = is_lower ? highest.y : highest.x;
    row = fmaxf(row, x);
  });
  return {warp_reduce<4>(highest.x, Larger()), warp_reduce<4>(highest.y, Larger())};
}

/// Softmax weights, as the left operand of the product with the values.
template <class T>
__device__ uint4 weights_of(const Tile& scores, float2 peaks) {
  const auto weigh = [](float first, float second, float peak) {
    return pack<T>(fast_exp2(__fsub_rn(first, peak)), fast_exp2(__fsub_rn(second, peak)));
  };
  return {weigh(scores.left.x, scores.left.y, peaks.x),
          weigh(scores.left.z, scores.left.w, peaks.y),
          weigh(scores.right.x, scores.right.y, peaks.x),
          weigh(scores.right.z, scores.right.w, peaks.y)};
}

/// The weighted sums of the values, in `Tiles` tiles of a slice's dimensions from `first_tile` on.
/// If `sums_weights`, it returns each row's total of the same rounded weights.
template <class T, int Tiles>
__device__ float2 weigh_values(const uint4 (&weights)[kKeyTiles][kWarpSize], const Slice& values,
                               int first_tile, bool sums_weights, Tile (&sums)[Tiles]) {
  const uint32_t ones = pack<T>(1, 1);
  float4 totals = {};
  const uint4* columns[Tiles];
#pragma unroll
  for (int tile = 0; tile < Tiles; ++tile) {
    columns[tile] =
        &values.pieces[Slice::index(lane_id() % 16, 2 * (first_tile + tile) + lane_id() / 16)];
  }
#pragma unroll
  for (int keys = 0; keys < kKeyTiles; ++keys) {
    const uint4 w = load_whole_piece(&weights[keys][lane_id()]);
    if (sums_weights) mma<T>(totals, w, ones, ones);
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile) {
      const uint4 v = load_matrices_transposed(columns[tile] + 16 * keys * Slice::kRowPieces);
      mma<T>(sums[tile].left, w, v.x, v.y);
      mma<T>(sums[tile].right, w, v.z, v.w);
    }
  }
  return {totals.x, totals.z};
}

/// The softmaxes of a lane's two rows.
struct RowSoftmaxes {
  /// Adds the weighted values of other keys to those of its own.
  struct Adder {
    Rescaling upper;
    Rescaling lower;

    __device__ void operator()(float4& own, const float4& other) const {
      own = {upper.add(own.x, other.x), upper.add(own.y, other.y), lower.add(own.z, other.z),
             lower.add(own.w, other.w)};
    }
  };

  __device__ Adder add(const RowSoftmaxes& other) {
    return {upper.add(other.upper), lower.add(other.lower)};
  }

  RunningSoftmax upper;
  RunningSoftmax lower;
};

}  // namespace cria::cuda
