// Tiled attention in the manner of FlashAttention-2 (Dao, 2023). A block takes 128 query rows, 16
// to a warp, through the chunks of 128 keys that they can see. A chunk's values arrive while its
// keys are scored, and the next chunk's keys while the values are summed.

#include "kernels/cuda/attention/chunk.cuh"

namespace cria::cuda {
namespace {

constexpr int kThreads = kPrefillRows / 16 * kWarpSize;

template <int HeadDim>
struct Shared {
  ChunkBuffer<HeadDim> keys;
  ChunkBuffer<HeadDim> values;
  uint4 queries[HeadDim / 16 * kThreads];  // each thread's own; in registers they would spill
};

/// The query rows of one sequence and key-value head. Rows past the end repeat the last.
struct Rows {
  SequenceSpan sequence;
  HeadShape shape;
  int kv_head;

  [[nodiscard]] __device__ int count() const { return sequence.token_count * shape.group(); }

  /// How many keys the row has, its own token's included, whatever the window.
  [[nodiscard]] __device__ int keys_through(int row) const {
    return sequence.position + min(row, count() - 1) / shape.group() + 1;
  }

  /// Where the row starts in the queries, and in the output.
  [[nodiscard]] __device__ size_t offset(int row) const {
    row = min(row, count() - 1);
    const size_t token = sequence.first_token + row / shape.group();
    return (token * shape.heads + kv_head * shape.group() + row % shape.group()) * shape.head_dim;
  }
};

/// A warp's result over the chunks so far.
template <class T, int HeadDim>
struct Output {
  RunningSoftmax upper;
  RunningSoftmax lower;
  Tile sums[HeadDim / 16];

  __device__ void add_chunk(const uint4 (&weights)[kKeyTiles], float2 peaks,
                            const ChunkBuffer<HeadDim>& values, float exponent_scale) {
    const float2 totals = total_weights<T>(weights);
    upper.add_chunk(peaks.x, totals.x, exponent_scale);
    lower.add_chunk(peaks.y, totals.y, exponent_scale);
#pragma unroll
    for (int i = 0; i < HeadDim / 16; ++i) {
      const Tile terms = weigh_values<T>(weights, values, i);
      merge(sums[i].left, terms.left);
      merge(sums[i].right, terms.right);
    }
  }

  __device__ void merge(float4& into, const float4& terms) const {
    upper.merge(into.x, terms.x);
    upper.merge(into.y, terms.y);
    lower.merge(into.z, terms.z);
    lower.merge(into.w, terms.w);
  }

  __device__ void write(const Rows& rows, int row, Bits16* out, Dtype dtype) const {
    uint32_t* upper_out = reinterpret_cast<uint32_t*>(out + rows.offset(row)) + lane_id() % 4;
    uint32_t* lower_out = reinterpret_cast<uint32_t*>(out + rows.offset(row + 8)) + lane_id() % 4;
#pragma unroll
    for (int i = 0; i < HeadDim / 16; ++i) {
      const Tile& tile = sums[i];
      if (row < rows.count()) {
        upper_out[8 * i] = upper.finish(dtype, tile.left.x, tile.left.y);
        upper_out[8 * i + 4] = upper.finish(dtype, tile.right.x, tile.right.y);
      }
      if (row + 8 < rows.count()) {
        lower_out[8 * i] = lower.finish(dtype, tile.left.z, tile.left.w);
        lower_out[8 * i + 4] = lower.finish(dtype, tile.right.z, tile.right.w);
      }
    }
  }
};

template <class T, int HeadDim>
__global__ void __launch_bounds__(kThreads, 1)
    attend_prefill(AttentionArguments arguments, const PrefillTile* tiles, const int32_t* pages) {
  Shared<HeadDim>& shared = *dynamic_shared<Shared<HeadDim>>();
  wait_for_previous_kernel();
  const LayerCache& cache = arguments.cache;
  const PrefillTile tile = tiles[blockIdx.x / cache.shape.kv_heads];
  const Rows rows{tile.sequence, cache.shape, static_cast<int>(blockIdx.x) % cache.shape.kv_heads};
  const int block_keys = rows.keys_through(tile.first_row + kPrefillRows - 1);
  const int oldest_key = max(rows.keys_through(tile.first_row) - arguments.window, 0);
  const auto fetch = [&](ChunkBuffer<HeadDim>& buffer, const Bits16* from, int first_key) {
    const int32_t* chunk_pages = pages + tile.sequence.first_page + first_key / kPageTokens;
    buffer.fetch(from, cache.shape, rows.kv_head,
                 WarpPages<kThreads>(chunk_pages, oldest_key - first_key, block_keys - first_key));
  };
  const int start = oldest_key / kChunkKeys * kChunkKeys;
  fetch(shared.keys, cache.keys, start);

  const int warp_row = tile.first_row + 16 * warp_id();
  const int row = warp_row + lane_id() / 4;
  const int warp_keys = warp_row < rows.count() ? rows.keys_through(warp_row + 15) : 0;
  const int common_keys = rows.keys_through(warp_row);
  const int2 ends = {rows.keys_through(row), rows.keys_through(row + 8)};
  uint4* queries = &shared.queries[thread_id()];
  load_queries<HeadDim, kThreads>(arguments.queries + rows.offset(row),
                                  arguments.queries + rows.offset(row + 8), queries);

  Output<T, HeadDim> output;
  for (int first_key = start; first_key < block_keys; first_key += kChunkKeys) {
    wait_for_copies<0>();
    __syncthreads();  // the keys have arrived, and the last values are done with
    fetch(shared.values, cache.values, first_key);
    uint4 weights[kKeyTiles];
    float2 peaks = {};
    if (first_key < warp_keys) {
      Tile scores[kKeyTiles];
      score<T, kThreads>(queries, shared.keys, 0, scores);
      if (first_key + kChunkKeys > common_keys || first_key < warp_keys - arguments.window) {
        mask(scores, 0, {ends.x - first_key, ends.y - first_key}, arguments.window);
      }
      peaks = row_peaks(scores);
#pragma unroll
      for (int i = 0; i < kKeyTiles; ++i) {
        weights[i] = weights_of<T>(scores[i], peaks, arguments.exponent_scale);
      }
    }

    wait_for_copies<0>();
    __syncthreads();  // the values have arrived, and the keys are done with
    if (first_key + kChunkKeys < block_keys) fetch(shared.keys, cache.keys, first_key + kChunkKeys);
    if (first_key < warp_keys) {
      output.add_chunk(weights, peaks, shared.values, arguments.exponent_scale);
    }
  }
  output.write(rows, row, arguments.out, arguments.out_dtype);
}

}  // namespace

void prefill_attention(const Queue& queue, const AttentionArguments& arguments,
                       const PrefillTile* tiles, int tile_count, const int32_t* pages) {
  with_head_type(arguments, [&]<class T, int HeadDim>(T, std::integral_constant<int, HeadDim>) {
    launch(queue, "run prefill attention", attend_prefill<T, HeadDim>,
           {dim3(tile_count * arguments.cache.shape.kv_heads), kThreads, sizeof(Shared<HeadDim>)},
           arguments, tiles, pages);
  });
}

}  // namespace cria::cuda
