#pragma once

// Adds up partial results, in the order that kernels/attention/softmax.h fixes.

#include "kernels/cuda/attention/attention.h"
#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/warp.cuh"

namespace cria::cuda {

/// What a query's weighted values are multiplied by at the end.
__device__ inline float normaliser(float total) { return __fdividef(1, total); }

/// A warp merges 32 dimensions of one head, from `first_dim` on. It takes 32 partial results at a
/// time, all of whose loads are in flight together, and a lane works out the factor of each.
__device__ inline void merge_dimensions(const AttentionArguments& arguments,
                                        const AttentionMerge& merge, int head, int first_dim) {
  const HeadShape& shape = arguments.cache.shape;
  const AttentionWorkspace& workspace = arguments.workspace;
  const int dim = first_dim + lane_id();
  float peak = RunningSoftmax().peak;
  // In x the weighted values, and in y the weights.
  float2 segment = {};
  float2 earlier = {};
  for (int done = 0; done < merge.count; done += kWarpSize) {
    const size_t row = static_cast<size_t>(merge.first_partial + done) * shape.heads + head;
    const int count = merge.count - done;
    PartialSoftmax own;
    if (lane_id() < count) {
      const float4 bits = __ldcg(reinterpret_cast<const float4*>(workspace.partial_softmaxes + row +
                                                                 lane_id() * shape.heads));
      own = {{bits.x, bits.y}, __float_as_int(bits.z)};
    }
    const float* sums =
        workspace.partial_sums + row * shape.head_dim + min(dim, shape.head_dim - 1);
    float terms[kWarpSize];
#pragma unroll
    for (int i = 0; i < kWarpSize; ++i)
      terms[i] = i < count ? __ldcg(sums + i * shape.q_width()) : 0;

    const float higher = fmaxf(peak, warp_reduce(own.softmax.peak, Larger()));
    const float kept = power_of_two(peak - higher);
    peak = higher;
    segment = {segment.x * kept, segment.y * kept};
    earlier = {earlier.x * kept, earlier.y * kept};
    const float factor = power_of_two(own.softmax.peak - peak);
    const unsigned starts = __ballot_sync(kAllLanes, own.starts_segment);
#pragma unroll
    for (int i = 0; i < kWarpSize; ++i) {
      if ((starts >> i & 1) != 0) {
        add_to(earlier, segment);
        segment = {};
      }
      segment.x += terms[i] * __shfl_sync(kAllLanes, factor, i);
      segment.y += __shfl_sync(kAllLanes, own.softmax.total * factor, i);
    }
  }
  add_to(earlier, segment);
  if (dim >= shape.head_dim) return;
  arguments.out[(static_cast<size_t>(merge.token) * shape.heads + head) * shape.head_dim + dim] =
      narrow_to(arguments.out_dtype, earlier.x * normaliser(earlier.y));
}

/// The block's share of the merges for the query heads of one key-value head. Neighbouring jobs go
/// to different blocks, so that a few jobs use as many multiprocessors.
__device__ inline void merge_share(const AttentionArguments& arguments, int kv_head, int share,
                                   int shares) {
  const DevicePlan& plan = *arguments.plan;
  const int heads = arguments.cache.shape.group();
  const int runs = ceil_div(arguments.cache.shape.head_dim, kWarpSize);
  const auto warps = static_cast<int>(blockDim.x / kWarpSize);
  for (int job = warp_id() * shares + share; job < plan.merge_count * heads * runs;
       job += warps * shares) {
    merge_dimensions(arguments, plan.merges[job / runs / heads],
                     kv_head * heads + job / runs % heads, job % runs * kWarpSize);
  }
}

}  // namespace cria::cuda
