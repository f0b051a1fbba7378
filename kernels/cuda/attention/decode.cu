// Split-KV attention for one query token. A block takes one chunk (128 keys) of one key-value head
// for the whole group of query heads that share it, so the cache is read once. Its four warps
// divide first the keys and then the values' dimensions. The last block to finish merges them all.

#include <algorithm>

#include "kernels/cuda/attention/chunk.cuh"

namespace cria::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kWarps = kThreads / kWarpSize;
constexpr int kWarpKeyTiles = kKeyTiles / kWarps;

/// Blocks on a multiprocessor. While one computes, the others keep 64 KiB or more in flight.
constexpr int resident_blocks(int head_dim) { return head_dim == 64 ? 4 : 3; }

template <int HeadDim>
struct Shared {
  ChunkBuffer<HeadDim> keys;
  ChunkBuffer<HeadDim> values;
  uint4 weights[kKeyTiles][kWarpSize];
  float2 peaks[kWarps][8];
};

/// Which chunk and key-value head a block is working on.
struct Task {
  int chunk_index;
  int kv_head;
  int token;
  int first_chunk;  ///< The first that reaches into the query's sliding window.
  int chunk_count;
  WarpPages<kThreads> pages;

  __device__ static Task at(const AttentionArguments& arguments, const DecodeWork& work,
                            int index) {
    const int kv_heads = arguments.cache.shape.kv_heads;
    const DecodeChunk& chunk = work.chunks[index / kv_heads];
    const int hidden = max(chunk.length - arguments.window, 0) / kChunkKeys;
    const int end = chunk.length - (index / kv_heads - chunk.first_chunk) * kChunkKeys;
    return {index / kv_heads,
            index % kv_heads,
            chunk.token,
            chunk.first_chunk + hidden,
            ceil_div(chunk.length, kChunkKeys) - hidden,
            {chunk.pages, end - arguments.window, end}};
  }

  /// Whether the whole chunk lies before the window.
  [[nodiscard]] __device__ bool is_hidden() const { return chunk_index < first_chunk; }
};

/// Safe while the previous kernel is still writing to the chunk, since the L2 cache is coherent.
__device__ void prefetch_chunk(const LayerCache& cache, const Task& task) {
  const int bytes = kPageTokens * cache.shape.head_dim * static_cast<int>(sizeof(Bits16));
  const Bits16* keys_or_values = lane_id() == 0 ? cache.keys : cache.values;
#pragma unroll
  for (int nth = 0; nth < task.pages.kCount; ++nth) {
    if (lane_id() > 1 || task.pages.first_key(nth) >= task.pages.end) continue;
    prefetch(keys_or_values + cache.shape.page_offset(task.pages.ids[nth], task.kv_head), bytes);
  }
}

/// The queries of up to 16 heads of the group, from `first_member` on.
template <int HeadDim>
__device__ void load_members(const AttentionArguments& arguments, const Task& task,
                             int first_member, uint4* queries) {
  const HeadShape& shape = arguments.cache.shape;
  const auto query_of = [&](int member) {
    const size_t head = task.kv_head * shape.group() + min(member, shape.group() - 1);
    return arguments.queries + (static_cast<size_t>(task.token) * shape.heads + head) * HeadDim;
  };
  const int upper = first_member + lane_id() / 4;
  load_queries<HeadDim, 1>(query_of(upper), query_of(upper + 8), queries);
}

/// Attends to one chunk with those heads, and leaves their unnormalised sums in `work`.
template <class T, int HeadDim>
__device__ void attend_members(const AttentionArguments& arguments, const DecodeWork& work,
                               const Task& task, int first_member, const uint4* queries,
                               Shared<HeadDim>& shared) {
  const HeadShape& shape = arguments.cache.shape;
  const int group = shape.group();
  const int upper = first_member + lane_id() / 4;
  wait_for_copies<1>();
  __syncthreads();
  Tile scores[kWarpKeyTiles];
  score<T, 1>(queries, shared.keys, warp_id() * kWarpKeyTiles, scores);
  mask(scores, warp_id() * kWarpKeyTiles, {task.pages.end, task.pages.end}, arguments.window);
  float2 peaks = row_peaks(scores);
  if (lane_id() % 4 == 0) shared.peaks[warp_id()][lane_id() / 4] = peaks;
  __syncthreads();
#pragma unroll
  for (const auto& warp_peaks : shared.peaks) {
    const float2 other = warp_peaks[lane_id() / 4];
    peaks = {fmaxf(peaks.x, other.x), fmaxf(peaks.y, other.y)};
  }
#pragma unroll
  for (int i = 0; i < kWarpKeyTiles; ++i) {
    shared.weights[warp_id() * kWarpKeyTiles + i][lane_id()] =
        weights_of<T>(scores[i], peaks, arguments.exponent_scale);
  }

  wait_for_copies<0>();
  __syncthreads();
  uint4 weights[kKeyTiles];
#pragma unroll
  for (int i = 0; i < kKeyTiles; ++i) weights[i] = shared.weights[i][lane_id()];

  const size_t row =
      static_cast<size_t>(task.chunk_index) * shape.heads + task.kv_head * group + upper;
#pragma unroll
  for (int i = 0; i < HeadDim / 16 / kWarps; ++i) {
    const int dim_tile = i * kWarps + warp_id();
    const Tile sums = weigh_values<T>(weights, shared.values, dim_tile);
    auto* out = reinterpret_cast<float2*>(work.partial_sums + row * HeadDim + 16 * dim_tile) +
                lane_id() % 4;
    if (upper < group) {
      out[0] = {sums.left.x, sums.left.y};
      out[4] = {sums.right.x, sums.right.y};
    }
    if (upper + 8 < group) {
      out[4 * HeadDim] = {sums.left.z, sums.left.w};
      out[4 * HeadDim + 4] = {sums.right.z, sums.right.w};
    }
  }
  if (warp_id() != 0) return;
  const float2 totals = total_weights<T>(weights);
  if (lane_id() % 4 != 0) return;
  if (upper < group) work.partial_scales[row] = {peaks.x, totals.x};
  if (upper + 8 < group) work.partial_scales[row + 8] = {peaks.y, totals.y};
}

/// Each thread merges four dimensions of one head, with several chunks' loads in flight.
template <int HeadDim>
__device__ void merge_chunks(const AttentionArguments& arguments, const DecodeWork& work,
                             const Task& task) {
  const int first_chunk = task.first_chunk;
  const int chunk_count = task.chunk_count;
  constexpr int kAtOnce = 8;
  constexpr int kQuads = HeadDim / 4;
  const HeadShape& shape = arguments.cache.shape;
  for (int i = thread_id(); i < shape.group() * kQuads; i += kThreads) {
    const int head = task.kv_head * shape.group() + i / kQuads;
    RunningSoftmax softmax;
    float4 sums = {};
    for (int done = 0; done < chunk_count; done += kAtOnce) {
      float2 scales[kAtOnce];
      float4 terms[kAtOnce];
#pragma unroll
      for (int j = 0; j < kAtOnce; ++j) {
        const size_t chunk = first_chunk + min(done + j, chunk_count - 1);
        const size_t row = chunk * shape.heads + head;
        scales[j] = __ldcg(work.partial_scales + row);
        terms[j] =
            __ldcg(reinterpret_cast<const float4*>(work.partial_sums) + row * kQuads + i % kQuads);
      }
#pragma unroll
      for (int j = 0; j < kAtOnce; ++j) {
        // Given no weight rather than skipped: a branch would let the compiler delay the loads.
        if (done + j >= chunk_count) scales[j].x = -INFINITY;
        softmax.add_chunk(scales[j].x, scales[j].y, arguments.exponent_scale);
        softmax.merge(sums.x, terms[j].x);
        softmax.merge(sums.y, terms[j].y);
        softmax.merge(sums.z, terms[j].z);
        softmax.merge(sums.w, terms[j].w);
      }
    }
    const size_t row = static_cast<size_t>(task.token) * shape.heads + head;
    reinterpret_cast<uint2*>(arguments.out)[row * kQuads + i % kQuads] = {
        softmax.finish(arguments.out_dtype, sums.x, sums.y),
        softmax.finish(arguments.out_dtype, sums.z, sums.w)};
  }
}

template <class T, int HeadDim>
__global__ void __launch_bounds__(kThreads, resident_blocks(HeadDim))
    attend_decode(AttentionArguments arguments, DecodeWork work, bool prefetches) {
  Shared<HeadDim>& shared = *dynamic_shared<Shared<HeadDim>>();
  const LayerCache& cache = arguments.cache;
  const int kv_heads = cache.shape.kv_heads;
  // No kernel writes the list of chunks, so it may be read before the wait for the previous one.
  const int tasks = *work.count * kv_heads;
  auto index = static_cast<int>(blockIdx.x);
  if (index >= tasks) return;
  Task task = Task::at(arguments, work, index);
  if (prefetches && !task.is_hidden()) prefetch_chunk(cache, task);
  wait_for_previous_kernel();

  while (index < tasks) {
    if (task.is_hidden()) {
      index += static_cast<int>(gridDim.x);
      task = Task::at(arguments, work, min(index, tasks - 1));
      continue;
    }
    uint4 queries[HeadDim / 16];
    load_members<HeadDim>(arguments, task, 0, queries);
    shared.keys.fetch(cache.keys, cache.shape, task.kv_head, task.pages);
    shared.values.fetch(cache.values, cache.shape, task.kv_head, task.pages);
    index += static_cast<int>(gridDim.x);
    const Task next = Task::at(arguments, work, min(index, tasks - 1));

    for (int member = 0; member < cache.shape.group(); member += 16) {
      if (member > 0) load_members<HeadDim>(arguments, task, member, queries);
      attend_members<T>(arguments, work, task, member, queries, shared);
    }
    if (arrives_last(work.counters + task.first_chunk * kv_heads + task.kv_head,
                     task.chunk_count)) {
      merge_chunks<HeadDim>(arguments, work, task);
    }
    task = next;
  }
}

}  // namespace

void decode_attention(const Queue& queue, const AttentionArguments& arguments,
                      const DecodeWork& work) {
  with_head_type(arguments, [&]<class T, int HeadDim>(T, std::integral_constant<int, HeadDim>) {
    const int blocks = std::min(
        work.most * arguments.cache.shape.kv_heads,
        queue.multiprocessors * std::min(queue.tuning.attention_blocks, resident_blocks(HeadDim)));
    launch(queue, "run decode attention", attend_decode<T, HeadDim>,
           {dim3(blocks), kThreads, sizeof(Shared<HeadDim>)}, arguments, work,
           queue.tuning.attention_prefetch != 0);
  });
}

}  // namespace cria::cuda
