// Beam search's candidates. The first kernel adds each beam's sum so far to its logprobs, and notes
// the peak (the largest result) of each strip of 512 tokens. The second repeatedly takes the strip
// with the highest peak in a search, so it reads only one strip for each candidate.

#include "kernels/cuda/sampler/adjust.cuh"

namespace cria::cuda {
namespace {

constexpr int kSelectThreads = 256;

__global__ void __launch_bounds__(kSliceThreads)
    sum_slice(SampleBatch batch, SampleWorkspace workspace) {
  __shared__ SliceAdjustments adjustments;
  wait_for_previous_kernel();
  const auto index = static_cast<int>(blockIdx.y);
  const SampleRow row = batch.rows[index];
  if (row.mode != SampleMode::beam) return;
  const RowSlices slices(batch, workspace, index);
  const Vocabulary& vocabulary = batch.vocabulary;

  adjustments.gather(batch, row);  // before the logits take up the registers
  Strip strip(batch.logits + index * batch.stride, own_strip(), vocabulary.size);
  const LogSoftmax logprob_of = slices.log_softmax();
  if (blockIdx.x == 0 && thread_id() == 0) batch.log_softmaxes[index] = logprob_of;
#pragma unroll
  for (float& value : strip.logits) value = logprob_of(value);
  adjustments.apply(batch, row, strip);
  // A row whose logits hold NaN offers nothing.
  strip.end_at(isnan(slices.peak()) ? 0 : vocabulary.limit);

  float peak = -INFINITY;
#pragma unroll
  for (float& value : strip.logits) {
    value += row.beam_sum;
    peak = fmaxf(peak, value);
  }
  strip.store(batch.adjusted + index * batch.stride, vocabulary.size);
  peak = warp_reduce(peak, Larger());
  if (lane_id() == 0) slices.strip_peak(own_strip()) = peak;
}

/// The strips of one search's beams. Each belongs to one thread, which alone reads its peak, and
/// lowers it once that token has been taken.
struct Tournament {
  const SampleBatch& batch;
  const SampleWorkspace& workspace;
  int first_row;
  int beams;
  int strips;  ///< In a row.

  [[nodiscard]] __device__ float& peak(int beam, int strip) const {
    return RowSlices(batch, workspace, first_row + beam).strip_peak(strip);
  }

  [[nodiscard]] __device__ bool owns(int beam, int strip) const {
    return (beam * strips + strip) % kSelectThreads == thread_id();
  }

  /// The key of this thread's best strip, as if its peak were at its first token.
  [[nodiscard]] __device__ BeamKey own_best() const {
    BeamKey best = 0;
#pragma unroll 4
    for (int entry = thread_id(); entry < beams * strips; entry += kSelectThreads) {
      const int beam = entry / strips;
      const int strip = entry % strips;
      best = Larger()(best, beam_key(rank_key(peak(beam, strip), strip * kStripTokens), beam));
    }
    return best;
  }
};

/// The strip's best key below `bound`. A whole warp calls this.
__device__ BeamKey best_below(const Strip& sums, int beam, BeamKey bound) {
  BeamKey best = beam_key(rank_key(-INFINITY, 0), beam);
#pragma unroll
  for (int i = 0; i < Strip::kSize; ++i) {
    const BeamKey key = beam_key(sums.key(i), beam);
    if (key < bound) best = Larger()(best, key);
  }
  return warp_reduce(best, Larger());
}

/// One block for each row. Only the block of a search's first row has work.
__global__ void __launch_bounds__(kSelectThreads)
    select_for_search(SampleBatch batch, SampleWorkspace workspace) {
  wait_for_previous_kernel();
  const auto first_row = static_cast<int>(blockIdx.x);
  const SampleRow search = batch.rows[first_row];
  if (search.beam_rows == 0) return;
  const int limit = batch.vocabulary.limit;
  const Tournament tournament{batch, workspace, first_row, search.beam_rows,
                              ceil_div(limit, kStripTokens)};
  BeamCandidate* candidates = batch.candidates + search.first_candidate;

  BeamKey own_best = tournament.own_best();
  BeamKey taken = ~BeamKey{0};
  int rank = 0;
  for (; rank < search.candidate_count; ++rank) {
    const BeamCandidate leader = candidate_of(block_reduce<kSelectThreads>(own_best, Larger()));
    if (leader.sum == -INFINITY) break;
    const int row = first_row + leader.beam;
    const int strip = leader.token / kStripTokens;
    // Every warp reads the strip, which costs less than a barrier to share what one has found.
    const Strip sums(batch.adjusted + row * batch.stride, strip, limit);
    taken = best_below(sums, leader.beam, taken);
    const float next = candidate_of(best_below(sums, leader.beam, taken)).sum;
    if (!tournament.owns(leader.beam, strip)) continue;

    BeamCandidate candidate = candidate_of(taken);
    candidate.logprob =
        batch.log_softmaxes[row](batch.logits[row * batch.stride + candidate.token]);
    candidates[rank] = candidate;
    tournament.peak(leader.beam, strip) = next;
    own_best = tournament.own_best();
  }
  for (rank += thread_id(); rank < search.candidate_count; rank += kSelectThreads) {
    candidates[rank] = {};
  }
}

}  // namespace

void select_candidates(const Queue& queue, const SampleBatch& batch,
                       const SampleWorkspace& workspace) {
  launch(queue, "sum the beams", sum_slice, slice_grid(batch), batch, workspace);
  launch(queue, "select beam candidates", select_for_search,
         {dim3(batch.row_count), kSelectThreads}, batch, workspace);
}

}  // namespace cria::cuda
