// Draws among the tokens that top-k, top-p and min-p keep. Each block finds the winner of its slice
// of the vocabulary, by the exponential race of kernels/race.h.

#include "kernels/cuda/sampler/rows.cuh"
#include "kernels/race.h"

namespace cria::cuda {
namespace {

__global__ void __launch_bounds__(kSliceThreads)
    race_slice(SampleBatch batch, SampleWorkspace workspace) {
  wait_for_previous_kernel();
  const auto index = static_cast<int>(blockIdx.y);
  const SampleRow row = batch.rows[index];
  if (row.mode != SampleMode::draw) return;
  const RowSlices slices(batch, workspace, index);
  const float peak = slices.peak();
  if (isnan(peak)) return;

  const RankKey last_kept = batch.cuts[index].top_p;
  const auto is_kept = [&](float logit, int token) {
    return logit > -INFINITY && rank_key(logit, token) >= last_kept &&
           passes_min_p(row, logit, peak);
  };
  RankKey winner = 0;
  // A warp whose best logit is not kept need not read its strip, which is most of them.
  if (is_kept(slices.strip_peak(own_strip()), 0)) {
    const Strip strip(batch.choice_logits(index), own_strip(), batch.vocabulary.limit);
    const auto run = [&](int i, uint64_t bits) {
      const float gap = (strip.logits[i] - peak) * row.draw_scale;
      winner = Larger()(winner, race_key(gap, bits, strip.token(i)));
    };
#pragma unroll
    for (int i = 0; i < Strip::kSize; i += 2) {
      const bool even = is_kept(strip.logits[i], strip.token(i));
      const bool odd = is_kept(strip.logits[i + 1], strip.token(i + 1));
      if (!even && !odd) continue;
      const RaceBits bits = race_bits(row, strip.token(i));
      if (even) run(i, bits.even);
      if (odd) run(i + 1, bits.odd);
    }
  }
  winner = block_reduce<kSliceThreads>(winner, Larger());
  if (thread_id() == 0) slices.slices[blockIdx.x].winner = winner;
}

}  // namespace

void race_kept(const Queue& queue, const SampleBatch& batch, const SampleWorkspace& workspace) {
  launch(queue, "draw tokens", race_slice, slice_grid(batch), batch, workspace);
}

}  // namespace cria::cuda
