// Finds where top-k and top-p cut a row of logits without sorting it. A histogram shows the bucket
// in which k or p is crossed. Only that bucket's tokens, the candidates, are in doubt, and CUB
// radix-sorts those. If they are too many for one block, finer histograms first refine their range.

#include <cub/block/block_radix_sort.cuh>

#include "kernels/cuda/sampler/mass.cuh"

namespace cria::cuda {
namespace {

constexpr int kCutThreads = 512;
constexpr int kThreadCandidates = 4;
constexpr int kMaxCandidates = kCutThreads * kThreadCandidates;
constexpr int kThreadBuckets = kBuckets / kCutThreads;
constexpr int kBucketBits = 10;
static_assert(kBuckets == 1 << kBucketBits);

/// Takes everything 32 nats or more below the best, where mass rounds to 0. It is never tallied.
constexpr int kLastBucket = kBuckets - 1;

__device__ int bucket_of(const Softmax& softmax, float logit) {
  constexpr float kBucketsPerNat = 32;
  return static_cast<int>(fminf(softmax.gap(logit) * kBucketsPerNat, kLastBucket));
}

/// Shared memory has no 64-bit atomic add, so a mass is two words and a carry.
struct SharedHistogram {
  uint32_t counts[kBuckets];
  uint32_t low_words[kBuckets];
  uint32_t high_words[kBuckets];

  __device__ void clear() {
    for (int i = thread_id(); i < kBuckets; i += static_cast<int>(blockDim.x)) {
      counts[i] = low_words[i] = high_words[i] = 0;
    }
    __syncthreads();
  }

  __device__ void add(int bucket, Mass mass, bool counted) {
    if (counted) atomicAdd(&counts[bucket], 1);
    const auto low = static_cast<uint32_t>(mass);
    const bool carry = atomicAdd(&low_words[bucket], low) > ~low;
    const uint32_t high = static_cast<uint32_t>(mass >> 32) + static_cast<uint32_t>(carry);
    if (high != 0) atomicAdd(&high_words[bucket], high);
  }

  __device__ Tally operator[](int bucket) const {
    return {counts[bucket], Mass{high_words[bucket]} << 32 | low_words[bucket]};
  }
};

__global__ void __launch_bounds__(kSliceThreads)
    tally_slice(SampleBatch batch, SampleWorkspace workspace) {
  __shared__ SharedHistogram histogram;
  wait_for_previous_kernel();
  const auto index = static_cast<int>(blockIdx.y);
  const SampleRow& row = batch.rows[index];
  if (!row.truncates()) return;
  const RowSlices slices(batch, workspace, index);
  const Softmax softmax{slices.peak(), row.filter_scale};
  if (isnan(softmax.peak)) return;

  histogram.clear();
  if (bucket_of(softmax, slices.strip_peak(own_strip())) < kLastBucket) {
    const bool counted = row.top_k > 0;
    const Strip strip(batch.choice_logits(index), own_strip(), batch.vocabulary.limit);
#pragma unroll
    for (const float logit : strip.logits) {
      const int bucket = bucket_of(softmax, logit);
      if (bucket < kLastBucket) histogram.add(bucket, softmax.mass(logit), counted);
    }
  }
  __syncthreads();
  RowHistogram& totals = workspace.histograms[index];
  for (int bucket = thread_id(); bucket < kBuckets; bucket += kSliceThreads) {
    const Tally tally = histogram[bucket];
    if (tally.count != 0) atomicAdd(&totals.counts[bucket], static_cast<uint32_t>(tally.count));
    if (tally.mass != 0) atomicAdd(&totals.masses[bucket], tally.mass);
  }
}

using CandidateSort = cub::BlockRadixSort<RankKey, kCutThreads, kThreadCandidates>;

struct CutShared {
  union {
    RankKey candidates[kMaxCandidates];
    SharedHistogram histogram;
    CandidateSort::TempStorage sort;
  };
  int count;
};

/// The last token that a limit keeps (0 if it keeps all), and the mass kept.
struct Cut {
  RankKey key;
  Mass mass;
};

/// One block's search of one row.
class CutSearch {
 public:
  __device__ CutSearch(const float* logits, int end, const RowSlices& slices,
                       const Softmax& softmax, CutShared& shared)
      : logits_(logits), end_(end), slices_(slices), softmax_(softmax), shared_(shared) {}

  __device__ Cut find(const Tally (&buckets)[kThreadBuckets], const Limit& limit) {
    const Crossing crossing = find_crossing<kCutThreads>(buckets, {}, limit);
    bucket_ = crossing.index >= 0 ? crossing.index : kLastBucket;
    above_ = crossing.before;
    lowest_ = 0;
    highest_ = kInvalidKey;
    int count = gather();
    while (count > kMaxCandidates) {
      if (!refine(limit)) return {0, above_.mass};
      count = gather();
    }
    if (count == 0) return {0, above_.mass};
    if (count == 1) return {highest_, above_.mass + softmax_.mass(logit_of(highest_))};
    return sort_and_cut(count, limit);
  }

 private:
  /// Visits each candidate's key. A strip of logits whose peak is below the bucket is not read.
  template <class Visit>
  __device__ void for_each_candidate(Visit visit) const {
    constexpr int kWarps = kCutThreads / kWarpSize;
    const int strips = ceil_div(end_, kStripTokens);
    for (int first = warp_id(); first < strips; first += kCutThreads) {
      const int mine = first + lane_id() * kWarps;
      const bool reaches =
          mine < strips && bucket_of(softmax_, slices_.strip_peak(mine)) <= bucket_;
      for (unsigned lanes = __ballot_sync(kAllLanes, reaches); lanes != 0; lanes &= lanes - 1) {
        const Strip strip(logits_, first + (__ffs(static_cast<int>(lanes)) - 1) * kWarps, end_);
#pragma unroll
        for (int i = 0; i < Strip::kSize; ++i) {
          const float logit = strip.logits[i];
          if (bucket_of(softmax_, logit) != bucket_ || logit == -INFINITY) continue;
          if (strip.key(i) >= lowest_ && strip.key(i) <= highest_) visit(strip.key(i));
        }
      }
    }
  }

  /// Copies as many candidates as fit to shared memory, shrinks the range of keys to just hold them
  /// all, and returns their number.
  __device__ int gather() {
    if (thread_id() == 0) shared_.count = 0;
    __syncthreads();
    RankKey highest = 0;
    RankKey lowest_inverted = 0;
    for_each_candidate([&](RankKey key) {
      const int place = atomicAdd(&shared_.count, 1);
      if (place < kMaxCandidates) shared_.candidates[place] = key;
      highest = Larger()(highest, key);
      lowest_inverted = Larger()(lowest_inverted, ~key);
    });
    highest_ = block_reduce<kCutThreads>(highest, Larger());
    lowest_ = ~block_reduce<kCutThreads>(lowest_inverted, Larger());
    return shared_.count;
  }

  [[nodiscard]] __device__ int range_bits() const {
    return 64 - __clzll(static_cast<long long>(highest_ - lowest_));
  }

  /// Takes 10 bits off the range, so a row needs at most five of these. False if all are kept.
  __device__ bool refine(const Limit& limit) {
    const int shift = range_bits() - kBucketBits;
    shared_.histogram.clear();
    for_each_candidate([&](RankKey key) {
      shared_.histogram.add(static_cast<int>((highest_ - key) >> shift),
                            softmax_.mass(logit_of(key)), /*counted=*/true);
    });
    __syncthreads();
    Tally bins[kThreadBuckets];
#pragma unroll
    for (int i = 0; i < kThreadBuckets; ++i) {
      bins[i] = shared_.histogram[thread_id() * kThreadBuckets + i];
    }
    const Crossing crossing = find_crossing<kCutThreads>(bins, above_, limit);
    above_ = crossing.before;
    if (crossing.index < 0) return false;
    highest_ -= static_cast<RankKey>(crossing.index) << shift;
    const RankKey width = (RankKey{1} << shift) - 1;
    if (highest_ - lowest_ > width) lowest_ = highest_ - width;
    return true;
  }

  /// Sorts by distance below the highest key, which takes only the bits in which they differ.
  __device__ Cut sort_and_cut(int count, const Limit& limit) {
    const int first = thread_id() * kThreadCandidates;
    RankKey distances[kThreadCandidates];
#pragma unroll
    for (int i = 0; i < kThreadCandidates; ++i) {
      // The sort is stable, so padding stays behind a candidate that it ties with.
      distances[i] = first + i < count ? highest_ - shared_.candidates[first + i] : kInvalidKey;
    }
    __syncthreads();
    CandidateSort(shared_.sort).Sort(distances, 0, range_bits());

    Tally tallies[kThreadCandidates] = {};
#pragma unroll
    for (int i = 0; i < kThreadCandidates; ++i) {
      if (first + i < count) tallies[i] = {1, softmax_.mass(logit_of(highest_ - distances[i]))};
    }
    const Crossing crossing = find_crossing<kCutThreads>(tallies, above_, limit);
    RankKey key = 0;
#pragma unroll
    for (int i = 0; i < kThreadCandidates; ++i) {
      if (first + i == crossing.index) key = highest_ - distances[i];
    }
    return {block_reduce<kCutThreads>(key, Larger()), crossing.through.mass};
  }

  const float* logits_;
  int end_;
  RowSlices slices_;
  Softmax softmax_;
  CutShared& shared_;

  // The candidates are the tokens of `bucket_` with keys in this range; `above_` outranks them.
  int bucket_ = 0;
  RankKey lowest_ = 0;
  RankKey highest_ = 0;
  Tally above_ = {};
};

__global__ void __launch_bounds__(kCutThreads, 1)
    cut_row(SampleBatch batch, SampleWorkspace workspace) {
  __shared__ CutShared shared;
  wait_for_previous_kernel();
  const auto index = static_cast<int>(blockIdx.x);
  const SampleRow& row = batch.rows[index];
  if (!row.truncates()) return;
  const RowSlices slices(batch, workspace, index);
  const Softmax softmax{slices.peak(), row.filter_scale};
  if (isnan(softmax.peak)) return;

  const RowHistogram& histogram = workspace.histograms[index];
  Tally buckets[kThreadBuckets];
#pragma unroll
  for (int i = 0; i < kThreadBuckets; ++i) {
    const int bucket = thread_id() * kThreadBuckets + i;
    buckets[i] = {histogram.counts[bucket], histogram.masses[bucket]};
  }

  CutSearch search(batch.choice_logits(index), batch.vocabulary.limit, slices, softmax, shared);
  const Cut top_k =
      row.top_k > 0 ? search.find(buckets, Limit::top_k(row.top_k))
                    : Cut{0, find_crossing<kCutThreads>(buckets, {}, Limit::none()).through.mass};
  RankKey last = top_k.key;
  if (row.top_p < 1) {
    last = Larger()(last, search.find(buckets, Limit::top_p(row.top_p, top_k.mass)).key);
  }
  if (thread_id() == 0) batch.cuts[index] = {top_k.key, last};
}

}  // namespace

void select_cuts(const Queue& queue, const SampleBatch& batch, const SampleWorkspace& workspace) {
  launch(queue, "tally the softmax", tally_slice, slice_grid(batch), batch, workspace);
  launch(queue, "find the top-k and top-p cuts", cut_row, {dim3(batch.row_count), kCutThreads},
         batch, workspace);
}

}  // namespace cria::cuda
