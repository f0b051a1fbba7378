#include "kernels/cuda/sampler_rows.cuh"

namespace cria::cuda {
namespace {

/// What a row's options do to each token of one slice. Every block goes through the row's short
/// lists and keeps the entries in its own range, so nothing the size of the vocabulary is stored.
class SliceAdjustments {
 public:
  __device__ void gather(const SampleBatch& batch, const SampleRow& row) {
    for (int i = thread_id(); i < kSliceTokens; i += kSliceThreads) {
      biases_[i] = 0;
      marks_[i] = 0;
    }
    __syncthreads();
    for (int i = thread_id(); i < row.bias_count; i += kSliceThreads) {
      const TokenBias entry = batch.biases[row.first_bias + i];
      if (holds(entry.token)) biases_[entry.token % kSliceTokens] = entry.bias;
    }
    if (row.reads_history()) gather_history(row, batch.history_of(row));
    ban_all(batch.vocabulary.missing, batch.vocabulary.missing_count);
    if (row.ban_eos) ban_all(batch.vocabulary.eos, batch.vocabulary.eos_count);
    __syncthreads();
  }

  __device__ void apply(const SampleRow& row, Strip& strip) const {
#pragma unroll
    for (int i = 0; i < Strip::kSize; i += 4) {
      const int index = strip.token(i) % kSliceTokens;
      const float4 biases = *reinterpret_cast<const float4*>(biases_ + index);
      const uint4 marks = *reinterpret_cast<const uint4*>(marks_ + index);
      adjust(row, biases.x, marks.x, strip.logits[i]);
      adjust(row, biases.y, marks.y, strip.logits[i + 1]);
      adjust(row, biases.z, marks.z, strip.logits[i + 2]);
      adjust(row, biases.w, marks.w, strip.logits[i + 3]);
    }
  }

 private:
  // Below these flags, a mark counts the token's occurrences in the output.
  static constexpr uint32_t kBanned = 1U << 31;
  static constexpr uint32_t kInPrompt = 1U << 30;

  __device__ static bool holds(int token) {
    return token / kSliceTokens == static_cast<int>(blockIdx.x);
  }

  __device__ static void adjust(const SampleRow& row, float bias, uint32_t mark, float& logit) {
    logit += bias;
    if (mark == 0) return;
    logit = mark >= kBanned ? -INFINITY : penalise(row, logit, static_cast<int>(mark % kInPrompt));
  }

  __device__ void gather_history(const SampleRow& row, const History& history) {
    for (int position = thread_id(); position < row.length; position += kSliceThreads) {
      const int token = history[position];
      if (!holds(token)) continue;
      uint32_t* mark = &marks_[token % kSliceTokens];
      if (position < row.prompt_length) {
        atomicOr(mark, kInPrompt);
      } else {
        atomicAdd(mark, 1);
      }
      if (row.no_repeat_ngram > 0 && history.would_repeat(position, row.no_repeat_ngram)) {
        atomicOr(mark, kBanned);
      }
    }
  }

  __device__ void ban_all(const int32_t* tokens, int count) {
    for (int i = thread_id(); i < count; i += kSliceThreads) {
      if (holds(tokens[i])) atomicOr(&marks_[tokens[i] % kSliceTokens], kBanned);
    }
  }

  alignas(16) float biases_[kSliceTokens];
  alignas(16) uint32_t marks_[kSliceTokens];
};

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

__device__ void store(const Strip& strip, float* row, int end) {
#pragma unroll
  for (int i = 0; i < Strip::kSize; i += 4) {
    if (strip.token(i) >= end) continue;
    *reinterpret_cast<float4*>(row + strip.token(i)) = {strip.logits[i], strip.logits[i + 1],
                                                        strip.logits[i + 2], strip.logits[i + 3]};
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
  if (row.logprobs >= 0) summarise_raw(strip, best, row.logprobs, summary);

  const bool adjusted = vocabulary.adjusts(row);
  if (adjusted) {
    adjustments.gather(batch, row);
    adjustments.apply(row, strip);
    store(strip, batch.adjusted + index * batch.stride, vocabulary.size);
  }
  if (row.chooses() && best != kInvalidKey && (adjusted || vocabulary.limit < vocabulary.size)) {
    strip.end_at(vocabulary.limit);
    best = best_in(strip);
  }
  best = warp_reduce(best, Larger());
  if (lane_id() == 0) summary.strip_peaks[warp_id()] = logit_of(best);
  best = block_reduce<kSliceThreads>(best, Larger());
  if (thread_id() == 0) summary.best = best;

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
