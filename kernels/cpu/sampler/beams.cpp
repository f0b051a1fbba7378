#include "kernels/cpu/sampler/beams.h"

#include <cfloat>

#include "kernels/cpu/sampler/adjust.h"
#include "kernels/cpu/sampler/top.h"

namespace cria::cpu {
namespace {

/// `best` has room for twice the candidates, and `keys` for a row's tokens.
void select_for_search(const SampleBatch& batch, int first_row, BeamKey* best, RankKey* keys) {
  const SampleRow& search = batch.rows[first_row];
  const int wanted = search.candidate_count;
  int count = 0;
  float floor = -FLT_MAX;
  for (int beam = 0; beam < search.beam_rows; ++beam) {
    if (batch.sampled[first_row + beam].token == kNotANumber) continue;
    const Logits sums(batch.adjusted + (first_row + beam) * batch.stride, batch.vocabulary.limit);
    for (const RankKey key : select_top(sums, wanted, floor, keys)) {
      best[count++] = beam_key(key, beam);
    }
    std::sort(best, best + count, std::greater<>());
    count = std::min(count, wanted);
    if (count == wanted) floor = candidate_of(best[count - 1]).sum;
  }

  BeamCandidate* candidates = batch.candidates + search.first_candidate;
  std::fill_n(candidates, wanted, BeamCandidate{});
  std::transform(best, best + count, candidates, [&](BeamKey key) {
    BeamCandidate candidate = candidate_of(key);
    const int row = first_row + candidate.beam;
    candidate.logprob =
        batch.log_softmaxes[row](batch.logits[row * batch.stride + candidate.token]);
    return candidate;
  });
}

}  // namespace

void sum_beam(const SampleBatch& batch, int index, int32_t* counts) {
  const SampleRow& row = batch.rows[index];
  const float* logits = batch.logits + index * batch.stride;
  const std::span sums(batch.adjusted + index * batch.stride, batch.vocabulary.size);
  std::transform(logits, logits + sums.size(), sums.begin(), batch.log_softmaxes[index]);
  adjust_logits(batch, row, sums.data(), counts);
  for (float& sum : sums) sum += row.beam_sum;
}

void select_candidates(ThreadPool& pool, const SampleBatch& batch) {
  int most = 0;
  for (const SampleRow& row : std::span(batch.rows, batch.row_count)) {
    most = std::max(most, row.candidate_count);
  }
  if (most == 0) return;
  pool.run(batch.row_count, sizeof(BeamKey) * (2 * most + batch.vocabulary.size),
           [&](int index, std::byte* scratch) {
             auto* best = reinterpret_cast<BeamKey*>(scratch);
             if (batch.rows[index].beam_rows > 0) {
               select_for_search(batch, index, best, best + 2 * most);
             }
           });
}

}  // namespace cria::cpu
