#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_segmented_radix_sort.cuh>

#include "kernels/cuda/sampler/full_sort.h"
#include "kernels/cuda/sampler/mass.cuh"

namespace cria::cuda {
namespace {

constexpr int kThreads = 512;
constexpr int kItems = 8;
// The segmented sort gives a row to one block, so few rows are faster sorted one by one.
constexpr int kLeastSegmentedRows = 8;

/// Each array is [rows][size], except `offsets`, which is [rows + 1].
struct SortArrays {
  int rows;
  int size;
  float* logits;
  int* tokens;
  float* sorted_logits;
  int* sorted_tokens;
  int* offsets;

  static size_t array_bytes(int rows, int size) {
    return (sizeof(float) * (static_cast<size_t>(rows) * size + 1) + 255) / 256 * 256;
  }
  static size_t bytes(int rows, int size) { return 5 * array_bytes(rows, size); }

  static SortArrays in(std::byte* scratch, int rows, int size) {
    const auto array = [&](int index) -> void* {
      return scratch + index * array_bytes(rows, size);
    };
    return {rows,
            size,
            static_cast<float*>(array(0)),
            static_cast<int*>(array(1)),
            static_cast<float*>(array(2)),
            static_cast<int*>(array(3)),
            static_cast<int*>(array(4))};
  }
};

/// With null `temporary`, only sets `bytes`. The sort is stable, so ties stay in order of id.
void sort_rows(cudaStream_t stream, const SortArrays& arrays, void* temporary, size_t& bytes) {
  if (arrays.rows >= kLeastSegmentedRows) {
    check(cub::DeviceSegmentedRadixSort::SortPairsDescending(
              temporary, bytes, arrays.logits, arrays.sorted_logits, arrays.tokens,
              arrays.sorted_tokens, arrays.rows * arrays.size, arrays.rows, arrays.offsets,
              arrays.offsets + 1, 0, 32, stream),
          "sort the logits");
    return;
  }
  for (int first = 0; first < arrays.rows * arrays.size; first += arrays.size) {
    check(cub::DeviceRadixSort::SortPairsDescending(
              temporary, bytes, arrays.logits + first, arrays.sorted_logits + first,
              arrays.tokens + first, arrays.sorted_tokens + first, arrays.size, 0, 32, stream),
          "sort the logits");
  }
}

size_t temporary_bytes(int rows, int size) {
  size_t bytes = 0;
  sort_rows(nullptr, {rows, size}, nullptr, bytes);
  return bytes;
}

__global__ void __launch_bounds__(kThreads) list_tokens(SampleBatch batch, SortArrays arrays) {
  wait_for_previous_kernel();
  const auto index = static_cast<int>(blockIdx.y);
  const int token = static_cast<int>(blockIdx.x) * kThreads + thread_id();
  if (token >= arrays.size) return;
  const bool allowed = token < batch.vocabulary.limit;
  arrays.logits[index * arrays.size + token] =
      allowed ? batch.choice_logits(index)[token] : -INFINITY;
  arrays.tokens[index * arrays.size + token] = token;
  if (token == 0) arrays.offsets[index + 1] = (index + 1) * arrays.size;
  if (token == 0 && index == 0) arrays.offsets[0] = 0;
}

/// Walks down a sorted row until the limit is crossed.
__device__ Crossing walk(const float* sorted, int size, const Softmax& softmax,
                         const Limit& limit) {
  Crossing crossing{-1, {}, {}};
  for (int first = 0; first < size; first += kThreads * kItems) {
    Tally tallies[kItems] = {};
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const int rank = first + thread_id() * kItems + i;
      if (rank < size) tallies[i] = {1, softmax.mass(sorted[rank])};
    }
    crossing = find_crossing<kThreads>(tallies, crossing.through, limit);
    if (crossing.index >= 0) return {first + crossing.index, crossing.before, crossing.through};
  }
  return crossing;
}

__global__ void __launch_bounds__(kThreads)
    cut_sorted_row(SampleBatch batch, SampleWorkspace workspace, SortArrays arrays) {
  wait_for_previous_kernel();
  const auto index = static_cast<int>(blockIdx.x);
  const SampleRow& row = batch.rows[index];
  if (!row.truncates()) return;
  const Softmax softmax{RowSlices(batch, workspace, index).peak(), row.filter_scale};
  if (isnan(softmax.peak)) return;

  const float* logits = arrays.sorted_logits + index * arrays.size;
  const auto key_at = [&](int rank) {
    return rank < 0 ? 0 : rank_key(logits[rank], arrays.sorted_tokens[index * arrays.size + rank]);
  };
  const Crossing top_k =
      walk(logits, arrays.size, softmax, row.top_k > 0 ? Limit::top_k(row.top_k) : Limit::none());
  RankKey last = key_at(top_k.index);
  if (row.top_p < 1) {
    const Limit nucleus = Limit::top_p(row.top_p, top_k.through.mass);
    last = Larger()(last, key_at(walk(logits, arrays.size, softmax, nucleus).index));
  }
  if (thread_id() == 0) batch.cuts[index] = {key_at(top_k.index), last};
}

}  // namespace

size_t full_sort_bytes(int rows, int vocab_size) {
  return SortArrays::bytes(rows, vocab_size) + temporary_bytes(rows, vocab_size);
}

void sample_by_full_sort(const Queue& queue, const SampleBatch& batch,
                         const SampleWorkspace& workspace, std::byte* scratch) {
  const int rows = batch.row_count;
  const int size = batch.vocabulary.size;
  const SortArrays arrays = SortArrays::in(scratch, rows, size);
  size_t bytes = temporary_bytes(rows, size);

  scan_logits(queue, batch, workspace);
  launch(queue, "list the tokens", list_tokens, {dim3(ceil_div(size, kThreads), rows), kThreads},
         batch, arrays);
  sort_rows(queue.stream, arrays, scratch + SortArrays::bytes(rows, size), bytes);
  launch(queue.unchained(), "cut the sorted logits", cut_sorted_row, {dim3(rows), kThreads}, batch,
         workspace, arrays);
  race_kept(queue, batch, workspace);
  finish_rows(queue, batch, workspace);
}

}  // namespace cria::cuda
