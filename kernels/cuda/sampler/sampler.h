#pragma once

// The sampler's passes over a batch, whose rows may each have other options:
//   scan       applies bias, penalties, bans and masks; finds each slice's best and softmax sum
//   histogram  the temperature-softmax, summed into buckets by distance from the best logit
//   cut        sorts only the bucket in which k or p is crossed, to find the last token kept
//   draw       picks among the kept tokens, by the exponential race of kernels/race.h
//   beams      two launches, for the best continuations of each beam search
//   finish     combines the slices into a token and its logprobs
// A batch of greedy rows runs only the first and last.

#include <compare>
#include <cstdint>
#include <span>

#include "kernels/cuda/queue.h"
#include "kernels/sampling.h"

namespace cria::cuda {

/// A block takes a slice of a row's logits, and each of its warps a strip of that slice.
inline constexpr int kSliceTokens = 4096;
inline constexpr int kStripTokens = 512;
inline constexpr int kBuckets = 1024;

/// Which passes a batch needs; the host decides.
struct SamplePlan {
  bool draws = false;
  bool truncates = false;
  bool searches = false;
  bool masks = false;

  SamplePlan() = default;
  explicit SamplePlan(std::span<const SampleRow> rows) {
    for (const SampleRow& row : rows) {
      draws |= row.mode == SampleMode::draw;
      truncates |= row.truncates();
      searches |= row.mode == SampleMode::beam;
      masks |= row.mask != kNone;
    }
  }

  auto operator<=>(const SamplePlan&) const = default;
};

/// What the passes learn of one slice. A peak is a largest logit. Raw logits are the model's own,
/// before biases, penalties, bans and masks.
struct SliceSummary {
  RankKey best;
  RankKey winner;  ///< Of the draw.
  float raw_peak;
  float raw_sum;  ///< Of e^(logit - raw_peak).
  float strip_peaks[kSliceTokens / kStripTokens];
  RankKey raw_top[kMaxTopLogprobs];
};

struct RowHistogram {
  unsigned long long masses[kBuckets];
  uint32_t counts[kBuckets];
};

struct SampleWorkspace {
  SliceSummary* slices = nullptr;      ///< [rows][slices_in(vocabulary)]
  RowHistogram* histograms = nullptr;  ///< [rows]
};

CRIA_HOST_DEVICE inline int slices_in(int vocab_size) { return ceil_div(vocab_size, kSliceTokens); }

/// Turns each row of logits into a token, by the rules in docs/decoding.md.
void sample(const Queue& queue, const SampleBatch& batch, const SampleWorkspace& workspace,
            SamplePlan plan);

// The passes, for a sampler that finds the cuts another way.
void scan_logits(const Queue& queue, const SampleBatch& batch, const SampleWorkspace& workspace);
void select_cuts(const Queue& queue, const SampleBatch& batch, const SampleWorkspace& workspace);
void race_kept(const Queue& queue, const SampleBatch& batch, const SampleWorkspace& workspace);
void select_candidates(const Queue& queue, const SampleBatch& batch,
                       const SampleWorkspace& workspace);
void finish_rows(const Queue& queue, const SampleBatch& batch, const SampleWorkspace& workspace);

}  // namespace cria::cuda
