// A block chooses one token's experts, and the last block to finish sorts all the choices. An
// expert's rank and its first place are found by a plain walk over shared memory, which for a few
// hundred experts is quicker than the barriers of a sort or a scan.

#include "kernels/cuda/experts/routing.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/rms_norm.cuh"
#include "kernels/sampling.h"

namespace cria::cuda {
namespace {

constexpr int kRouteThreads = kNormThreads;

/// Each array has an entry for each expert.
struct Shared {
  RankKey keys[kMaxExperts];
  int ranks[kMaxExperts];
  int counts[kMaxExperts];
  int first_places[kMaxExperts];
  float norm_sums[kNormWarps];
};

/// `shared.keys` are complete.
__device__ void choose(const RouteArguments& arguments, const RoutingRule& rule, Shared& shared,
                       ExpertChoice* choices) {
  float peak = -INFINITY;
  for (int expert = thread_id(); expert < rule.experts; expert += kRouteThreads) {
    const RankKey own = shared.keys[expert];
    int rank = 0;
#pragma unroll 8
    for (int other = 0; other < rule.experts; ++other) rank += shared.keys[other] > own ? 1 : 0;
    shared.ranks[expert] = rank;
    peak = fmaxf(peak, logit_of(own));
  }
  peak = block_reduce<kRouteThreads>(peak, Larger());
  const auto mass_of = [&](int expert) { return expf(logit_of(shared.keys[expert]) - peak); };

  float total = 0;
  for (int expert = thread_id(); expert < rule.experts; expert += kRouteThreads) {
    if (!rule.renormalises || shared.ranks[expert] < rule.chosen) total += mass_of(expert);
  }
  total = block_reduce<kRouteThreads>(total, Sum());
  for (int expert = thread_id(); expert < rule.experts; expert += kRouteThreads) {
    if (shared.ranks[expert] >= rule.chosen) continue;
    const float gain = arguments.expert_gains != nullptr ? arguments.expert_gains[expert] : 1;
    choices[shared.ranks[expert]] = {expert, 0, gain * __fdividef(mass_of(expert), total)};
  }
}

/// The order within an expert's places is left to chance, since no result depends on it.
/// `shared.counts` are zero.
__device__ void sort_choices(const Routing& routing, Shared& shared) {
  for (int i = thread_id(); i < routing.most_runs(); i += kRouteThreads) routing.runs[i] = {};
  for (int i = thread_id(); i < routing.places(); i += kRouteThreads) {
    const int expert = __ldcg(&routing.choices[i].expert);
    if (expert != kNoExpert) atomicAdd(&shared.counts[expert], 1);
  }
  __syncthreads();

  for (int expert = thread_id(); expert < routing.rule.experts; expert += kRouteThreads) {
    const int count = routing.counts[expert] = shared.counts[expert];
    if (count == 0) continue;
    int first = 0;
    int run = 0;
#pragma unroll 8
    for (int earlier = 0; earlier < expert; ++earlier) {
      first += shared.counts[earlier];
      run += ceil_div(shared.counts[earlier], kRunPlaces);
    }
    shared.first_places[expert] = first;
    for (int done = 0; done < count; done += kRunPlaces) {
      routing.runs[run++] = {expert, first + done, min(count - done, kRunPlaces)};
    }
  }
  __syncthreads();

  for (int i = thread_id(); i < routing.places(); i += kRouteThreads) {
    const int expert = __ldcg(&routing.choices[i].expert);
    if (expert == kNoExpert) continue;
    const int place = routing.choices[i].place = atomicAdd(&shared.first_places[expert], 1);
    routing.place_tokens[place] = i / routing.rule.chosen;
  }
}

template <class T>
__global__ void __launch_bounds__(kRouteThreads, 2)
    route_token(const __grid_constant__ RouteArguments arguments, Routing routing) {
  __shared__ Shared shared;
  const RoutingRule& rule = routing.rule;
  const auto token = static_cast<int>(blockIdx.x);
  HeldGains gains;
  gains.fetch(arguments.norm.gain, arguments.width);
  const bool is_padding = arguments.cache_indices[token] < 0;
  wait_for_previous_kernel();

  for (int expert = thread_id(); expert < rule.experts; expert += kRouteThreads) {
    shared.keys[expert] = rank_key(arguments.logits[token * rule.experts + expert], expert);
    shared.counts[expert] = 0;
  }
  ExpertChoice* choices = routing.choices + token * rule.chosen;
  if (is_padding) {
    if (thread_id() < rule.chosen) choices[thread_id()] = {kNoExpert};
  } else {
    // Its barrier also completes the keys.
    normalise_rows<T, 1>(arguments.norm, gains, token, 1, arguments.width,
                         arguments.normalised + static_cast<size_t>(token) * arguments.width, 0,
                         shared.norm_sums);
    choose(arguments, rule, shared, choices);
  }
  __syncthreads();
  if (routing.tokens == 1 || arrives_last(routing.arrivals, routing.tokens)) {
    sort_choices(routing, shared);
  }
}

}  // namespace

void route(const Queue& queue, const RouteArguments& arguments, const Routing& routing) {
  with_type(arguments.dtype, [&]<class T>(T) {
    launch(queue, "choose experts", route_token<T>, {dim3(routing.tokens), kRouteThreads},
           arguments, routing);
  });
}

}  // namespace cria::cuda
