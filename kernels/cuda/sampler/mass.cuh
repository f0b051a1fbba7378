#pragma once

// Probability mass in 64-bit fixed point, whose sums are exact and so the same in any order.

#include <cub/block/block_scan.cuh>

#include "kernels/cuda/sampler/rows.cuh"

namespace cria::cuda {

using Mass = unsigned long long;

/// The best token's mass. The largest vocabulary, all tied, sums to 2^63.
inline constexpr float kUnitMass = static_cast<float>(Mass{1} << (63 - kTokenIdBits));

/// The temperature-softmax of one row, before it is normalised.
struct Softmax {
  float peak;
  float scale;

  /// In nats below the best token; rises as the logit falls.
  [[nodiscard]] __device__ float gap(float logit) const { return __fmul_rn(peak - logit, scale); }
  [[nodiscard]] __device__ Mass mass(float logit) const {
    return __float2ull_rn(expf(-gap(logit)) * kUnitMass);
  }
};

/// A number of tokens, and their mass together.
struct Tally {
  Mass count;
  Mass mass;

  __device__ Tally operator+(const Tally& other) const {
    return {count + other.count, mass + other.mass};
  }
};

/// A token is kept while the count, or the mass, ranked above it is at most `budget`.
struct Limit {
  bool counts;
  Mass budget;

  __device__ static Limit top_k(int k) { return {true, static_cast<Mass>(k - 1)}; }
  __device__ static Limit top_p(double p, Mass total) {
    return {false, __double2ull_rz(p * static_cast<double>(total))};
  }
  __device__ static Limit none() { return {false, ~Mass{0}}; }

  [[nodiscard]] __device__ bool allows(const Tally& above) const {
    return (counts ? above.count : above.mass) <= budget;
  }
};

/// The item (a token, or a histogram's bucket) that holds the last token kept.
struct Crossing {
  int index;  ///< Negative if all are kept; then both tallies are the total.
  Tally before;
  Tally through;
};

/// Finds where the running total passes `limit`. The block's items are in order of rank, `Items` to
/// a thread, and `before` is the total of what outranks them all.
template <int Threads, int Items>
__device__ Crossing find_crossing(const Tally (&items)[Items], const Tally& before,
                                  const Limit& limit) {
  using Scan = cub::BlockScan<Tally, Threads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ typename Scan::TempStorage scan;
  __shared__ Crossing found;

  Tally running = {};
#pragma unroll
  for (const Tally& item : items) running = running + item;
  Tally total;
  __syncthreads();  // an earlier call's readers are done
  Scan(scan).ExclusiveScan(running, running, Tally{}, Sum(), total);
  running = running + before;
  total = total + before;
  if (limit.allows(total)) return {-1, total, total};

#pragma unroll
  for (int i = 0; i < Items; ++i) {
    const Tally through = running + items[i];
    if (limit.allows(running) && !limit.allows(through)) {
      found = {thread_id() * Items + i, running, through};
    }
    running = through;
  }
  __syncthreads();
  return found;
}

}  // namespace cria::cuda
