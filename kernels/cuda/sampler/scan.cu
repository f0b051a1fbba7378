// The sampler's first pass: adjusts each slice of 4,096 logits, and writes its `SliceSummary`.

#include "kernels/cuda/sampler/adjust.cuh"

namespace cria::cuda {
namespace {

/// The lane's best key, or `kInvalidKey` if it holds NaN or plus infinity.
__device__ RankKey best_in(const Strip& strip) {
  bool valid = true;
  float peak = -INFINITY;
  int token = strip.token(0);
#pragma unroll
  for (int i = 0; i < Strip::kSize; ++i) {
    valid = valid && strip.logits[i] < INFINITY;
    if (strip.logits[i] > peak) {
      peak = strip.logits[i];
      token = strip.token(i);
    }
  }
  return valid ? rank_key(peak, token) : kInvalidKey;
}

/// What logprobs need: the slice's softmax sum, and its `top_count` best tokens.
__device__ void summarise_raw(const Strip& strip, RankKey lane_best, int top_count,
                              SliceSummary& summary) {
  RankKey ranked = block_reduce<kSliceThreads>(lane_best, Larger());
  const float peak = logit_of(ranked);
  float sum = 0;
#pragma unroll
  for (const float logit : strip.logits) sum += logit > -INFINITY ? expf(logit - peak) : 0;
  sum = block_reduce<kSliceThreads>(sum, Sum());
  if (thread_id() == 0) {
    summary.raw_peak = peak;
    summary.raw_sum = sum;
  }

  for (int rank = 0; rank < top_count; ++rank) {
    if (thread_id() == 0) summary.raw_top[rank] = ranked;
    RankKey next = 0;
#pragma unroll
    for (int i = 0; i < Strip::kSize; ++i) {
      if (strip.key(i) < ranked) next = Larger()(next, strip.key(i));
    }
    ranked = block_reduce<kSliceThreads>(next, Larger());
  }
}

__global__ void __launch_bounds__(kSliceThreads)
    scan_slice(SampleBatch batch, SampleWorkspace workspace) {
  __shared__ SliceAdjustments adjustments;
  wait_for_previous_kernel();
  const auto index = static_cast<int>(blockIdx.y);
  const SampleRow row = batch.rows[index];
  if (row.mode == SampleMode::skip) return;
  const Vocabulary& vocabulary = batch.vocabulary;
  SliceSummary& summary = RowSlices(batch, workspace, index).slices[blockIdx.x];

  Strip strip(batch.logits + index * batch.stride, own_strip(), vocabulary.size);
  RankKey best = best_in(strip);
  if (row.logprobs >= 0 || row.mode == SampleMode::beam) {
    summarise_raw(strip, best, row.logprobs, summary);
  }

  const bool adjusted = vocabulary.adjusts(row);
  if (adjusted) {
    adjustments.gather(batch, row);
    adjustments.apply(batch, row, strip);
    strip.store(batch.adjusted + index * batch.stride, vocabulary.size);
  }
  if (row.chooses() && best != kInvalidKey && (adjusted || vocabulary.limit < vocabulary.size)) {
    strip.end_at(vocabulary.limit);
    best = best_in(strip);
  }
  best = warp_reduce(best, Larger());
  if (lane_id() == 0) summary.strip_peaks[warp_id()] = logit_of(best);
  best = block_reduce<kSliceThreads>(best, Larger());
  if (thread_id() == 0) summary.best = best;

  // The row's first block also clears what the later passes add to.
  if (blockIdx.x != 0) return;
  if (thread_id() == 0) batch.cuts[index] = {};
  for (int i = thread_id(); row.truncates() && i < kBuckets; i += kSliceThreads) {
    workspace.histograms[index].masses[i] = 0;
    workspace.histograms[index].counts[i] = 0;
  }
}

}  // namespace

void scan_logits(const Queue& queue, const SampleBatch& batch, const SampleWorkspace& workspace) {
  launch(queue, "scan the logits", scan_slice, slice_grid(batch), batch, workspace);
}

}  // namespace cria::cuda
