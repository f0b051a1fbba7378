#pragma once

// How the sampler's kernels read a row of logits, and the scan's summary of it. A block takes a
// slice of 4,096 logits, and each of its warps a strip of 512.

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/sampler/sampler.h"
#include "kernels/cuda/warp.cuh"

namespace cria::cuda {

inline constexpr int kSliceStrips = kSliceTokens / kStripTokens;
inline constexpr int kSliceThreads = kSliceStrips * kWarpSize;

/// The best key of logits that hold NaN or plus infinity. It outranks every token, so it survives
/// any reduction to the largest.
inline constexpr RankKey kInvalidKey = ~RankKey{0};

/// One block for each slice of each row.
inline Grid slice_grid(const SampleBatch& batch) {
  return {dim3(slices_in(batch.vocabulary.size), batch.row_count), kSliceThreads};
}

/// A lane's share of a strip of logits, in rising order of token. From `end` on they are -inf.
struct Strip {
  static constexpr int kSize = kStripTokens / kWarpSize;

  float logits[kSize];
  int first_token;

  __device__ Strip(const float* row, int strip, int end)
      : first_token(strip * kStripTokens + 4 * lane_id()) {
#pragma unroll
    for (int i = 0; i < kSize; i += 4) {
      const float4 quad =
          token(i) < end ? *reinterpret_cast<const float4*>(row + token(i)) : float4{};
      logits[i] = quad.x;
      logits[i + 1] = quad.y;
      logits[i + 2] = quad.z;
      logits[i + 3] = quad.w;
    }
    end_at(end);
  }

  [[nodiscard]] __device__ int token(int i) const {
    return first_token + i / 4 * 4 * kWarpSize + i % 4;
  }
  [[nodiscard]] __device__ RankKey key(int i) const { return rank_key(logits[i], token(i)); }

  __device__ void store(float* row, int end) const {
#pragma unroll
    for (int i = 0; i < kSize; i += 4) {
      if (token(i) >= end) continue;
      *reinterpret_cast<float4*>(row + token(i)) = {logits[i], logits[i + 1], logits[i + 2],
                                                    logits[i + 3]};
    }
  }

  __device__ void end_at(int end) {
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      if (token(i) >= end) logits[i] = -INFINITY;
    }
  }
};

/// The strip of this warp, in a kernel on `slice_grid`.
__device__ inline int own_strip() {
  return static_cast<int>(blockIdx.x) * kSliceStrips + warp_id();
}

/// The summaries of one row's slices.
struct RowSlices {
  SliceSummary* slices;
  int count;

  __device__ RowSlices(const SampleBatch& batch, const SampleWorkspace& workspace, int row)
      : slices(workspace.slices + row * slices_in(batch.vocabulary.size)),
        count(slices_in(batch.vocabulary.size)) {}

  /// The largest `field` of any slice. A whole warp calls this.
  template <class T>
  [[nodiscard]] __device__ T largest(T SliceSummary::* field) const {
    T value = slices[0].*field;
    for (int i = lane_id(); i < count; i += kWarpSize) value = Larger()(value, slices[i].*field);
    return warp_reduce(value, Larger());
  }

  /// The best adjusted logit, or NaN if the row allows no choice. A whole warp calls this.
  [[nodiscard]] __device__ float peak() const {
    const RankKey best = largest(&SliceSummary::best);
    return best == kInvalidKey || logit_of(best) == -INFINITY ? NAN : logit_of(best);
  }

  /// Of the raw logits, if the scan has summed them. A whole warp calls this.
  [[nodiscard]] __device__ LogSoftmax log_softmax() const {
    const float peak = largest(&SliceSummary::raw_peak);
    float sum = 0;
    for (int i = lane_id(); i < count; i += kWarpSize) {
      sum += slices[i].raw_sum * expf(slices[i].raw_peak - peak);
    }
    return {peak, logf(warp_reduce(sum, Sum()))};
  }

  [[nodiscard]] __device__ float& strip_peak(int strip) const {
    return slices[strip / kSliceStrips].strip_peaks[strip % kSliceStrips];
  }
};

}  // namespace cria::cuda
