// The sampler's last pass: combines the summaries of a row's slices into its token and logprobs.

#include "kernels/cuda/sampler/rows.cuh"

namespace cria::cuda {
namespace {

__device__ int choose(const SampleRow& row, const RowSlices& slices) {
  const RankKey best = slices.largest(&SliceSummary::best);
  if (best == kInvalidKey) return kNotANumber;
  if (!row.chooses()) return row.target;
  if (logit_of(best) == -INFINITY) return kNothingAllowed;
  return token_of(row.mode == SampleMode::greedy ? best : slices.largest(&SliceSummary::winner));
}

/// Merges the slices' own lists of their `count` best.
__device__ void write_top(const RowSlices& slices, int count, const LogSoftmax& logprob_of,
                          Sampled* out) {
  RankKey previous = kInvalidKey;
  for (int rank = 0; rank < count; ++rank) {
    RankKey next = 0;
    for (int i = lane_id(); i < slices.count; i += kWarpSize) {
#pragma unroll 4
      for (int place = 0; place <= rank; ++place) {
        const RankKey key = slices.slices[i].raw_top[place];
        if (key < previous) next = Larger()(next, key);
      }
    }
    previous = warp_reduce(next, Larger());
    if (lane_id() == 0) out[rank] = {token_of(previous), logprob_of(logit_of(previous))};
  }
}

/// One warp for each row.
__global__ void __launch_bounds__(kWarpSize)
    finish_row(SampleBatch batch, SampleWorkspace workspace) {
  wait_for_previous_kernel();
  const auto index = static_cast<int>(blockIdx.x);
  const SampleRow row = batch.rows[index];
  if (row.mode == SampleMode::skip) return;
  const RowSlices slices(batch, workspace, index);

  Sampled sampled{choose(row, slices), 0};
  if (sampled.token >= 0 && row.logprobs >= 0) {
    const LogSoftmax logprob_of = slices.log_softmax();
    sampled.logprob = logprob_of(batch.logits[index * batch.stride + sampled.token]);
    write_top(slices, row.logprobs, logprob_of, batch.top_logprobs + index * kMaxTopLogprobs);
  }
  if (lane_id() != 0) return;
  batch.sampled[index] = sampled;
  batch.keep_choice(row, sampled.token);
}

}  // namespace

void finish_rows(const Queue& queue, const SampleBatch& batch, const SampleWorkspace& workspace) {
  launch(queue, "finish sampling", finish_row, {dim3(batch.row_count), kWarpSize}, batch,
         workspace);
}

}  // namespace cria::cuda
