#pragma once

#include "kernels/cuda/sampler/rows.cuh"

namespace cria::cuda {

/// What a row's options do to each token of one block's slice of the vocabulary. Every block goes
/// through the row's biases, history and bans and keeps the entries in its own slice, so nothing
/// the size of the vocabulary is stored.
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
    if (row.penalises()) mark_penalised(row, batch.history_of(row));
    if (row.no_repeat_ngram > 0) ban_repeats(row.no_repeat_ngram, batch.history_of(row));
    ban_all(batch.vocabulary.missing, batch.vocabulary.missing_count);
    if (row.ban_eos) ban_all(batch.vocabulary.eos, batch.vocabulary.eos_count);
    __syncthreads();
  }

  __device__ void apply(const SampleBatch& batch, const SampleRow& row, Strip& strip) const {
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
    if (row.mask != kNone) apply_mask(batch.mask_of(row), batch.vocabulary.size, strip);
  }

 private:
  // A token's mark is these two flags and, in the lower bits, its count for the frequency penalty.
  static constexpr uint32_t kBanned = 1U << 31;
  static constexpr uint32_t kSeen = 1U << 30;

  __device__ static bool holds(int token) {
    return token / kSliceTokens == static_cast<int>(blockIdx.x);
  }

  __device__ static void adjust(const SampleRow& row, float bias, uint32_t mark, float& logit) {
    logit += bias;
    if (mark == 0) return;
    logit = mark >= kBanned ? -INFINITY : penalise(row, logit, static_cast<int>(mark % kSeen));
  }

  __device__ static void apply_mask(const uint32_t* mask, int size, Strip& strip) {
#pragma unroll
    for (int i = 0; i < Strip::kSize; i += 4) {
      const int token = strip.token(i);
      const uint32_t allowed = token < size ? mask[token / 32] >> token % 32 : 0;
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        if ((allowed >> j & 1) == 0) strip.logits[i + j] = -INFINITY;
      }
    }
  }

  __device__ void mark_penalised(const SampleRow& row, const History& history) {
    const int first_counted = row.first_counted();
    for (int position = row.first_penalised() + thread_id(); position < row.length;
         position += kSliceThreads) {
      const int token = history[position];
      if (!holds(token)) continue;
      uint32_t* mark = &marks_[token % kSliceTokens];
      position >= first_counted ? atomicAdd(mark, 1) : atomicOr(mark, kSeen);
    }
  }

  /// Each thread rolls its hash over one stretch of the history.
  __device__ void ban_repeats(int n, const History& history) {
    const int stretch = (history.length + kSliceThreads - 1) / kSliceThreads;
    const int first = thread_id() * stretch;
    const auto add_mark = [&](int token, uint32_t flag) {
      return atomicOr(&marks_[token % kSliceTokens], flag);
    };
    history.ban_repeats(
        n, first, min(first + stretch, history.length),
        [&](int token) { return holds(token) && add_mark(token, 0) < kBanned; },
        [&](int token) { add_mark(token, kBanned); });
  }

  __device__ void ban_all(const int32_t* tokens, int count) {
    for (int i = thread_id(); i < count; i += kSliceThreads) {
      if (holds(tokens[i])) atomicOr(&marks_[tokens[i] % kSliceTokens], kBanned);
    }
  }

  alignas(16) float biases_[kSliceTokens];
  alignas(16) uint32_t marks_[kSliceTokens];
};

}  // namespace cria::cuda
