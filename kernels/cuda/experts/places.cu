// Moves rows between the order of the tokens and that of their places among the experts.

#include "kernels/cuda/experts/routing.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/quantised/gather.cuh"
#include "kernels/cuda/warp.cuh"

namespace cria::cuda {
namespace {

// Few, so that a lone token's loads are spread over several multiprocessors.
constexpr int kPlaceThreads = 128;
static_assert(kMaxChosenExperts <= kPlaceThreads);

/// A thread for each two columns of each choice.
__global__ void __launch_bounds__(kPlaceThreads)
    gather_place(Routing routing, const Bits16* x, bool by_token, const int32_t* orders, int inputs,
                 int columns, Bits16* out) {
  wait_for_previous_kernel();
  const ExpertChoice choice = routing.choices[blockIdx.x];
  const int duo = static_cast<int>(blockIdx.y) * kPlaceThreads + thread_id();
  if (choice.expert == kNoExpert || duo >= columns / 2) return;
  const size_t width = columns;
  const int2 from = reinterpret_cast<const int2*>(orders + choice.expert * width)[duo];
  const size_t row = by_token ? blockIdx.x / routing.rule.chosen : choice.place;
  reinterpret_cast<ushort2*>(out + choice.place * width)[duo] = gather_duo(x + row * inputs, from);
}

/// A thread for each 4 columns of each token.
__global__ void __launch_bounds__(kPlaceThreads)
    mix_token(Routing routing, ExpertOutputs outputs, bool adds, float* out) {
  __shared__ int places[kMaxChosenExperts];
  __shared__ float weights[kMaxChosenExperts];
  const int chosen = routing.rule.chosen;
  // The choices were complete before the matmuls began.
  const ExpertChoice* choices = routing.choices + blockIdx.x * chosen;
  const bool is_padding = __ldcg(&choices->expert) == kNoExpert;
  if (thread_id() < chosen) {
    places[thread_id()] = __ldcg(&choices[thread_id()].place);
    weights[thread_id()] = __ldcg(&choices[thread_id()].weight);
  }
  __syncthreads();
  // The next matmul may fetch its weights while the one before is finishing.
  admit_next_kernel();
  wait_for_previous_kernel(/*admits_next=*/false);

  const size_t quads = outputs.width / 4;
  const size_t quad = blockIdx.y * kPlaceThreads + thread_id();
  if (quad >= quads) return;
  float4* own = reinterpret_cast<float4*>(out) + blockIdx.x * quads + quad;
  const float4 old = adds ? *own : float4{};
  float4 sum = {};
  for (int split = 0; split < outputs.splits && !is_padding; ++split) {
    const float4* rows =
        reinterpret_cast<const float4*>(outputs.sums) + split * quads * routing.places() + quad;
#pragma unroll 8
    for (int i = 0; i < chosen; ++i) add_multiple(sum, rows[places[i] * quads], weights[i]);
  }
  add_to(sum, old);
  *own = sum;
}

}  // namespace

void gather_places(const Queue& queue, const Routing& routing, const Bits16* x, bool by_token,
                   const int32_t* orders, int inputs, int columns, Bits16* out) {
  launch(queue, "gather the experts' columns", gather_place,
         {dim3(routing.places(), ceil_div(columns / 2, kPlaceThreads)), kPlaceThreads}, routing, x,
         by_token, orders, inputs, columns, out);
}

void mix_experts(const Queue& queue, const Routing& routing, const ExpertOutputs& outputs,
                 bool adds, float* out) {
  launch(queue, "mix the experts' outputs", mix_token,
         {dim3(routing.tokens, ceil_div(outputs.width / 4, kPlaceThreads)), kPlaceThreads}, routing,
         outputs, adds, out);
}

}  // namespace cria::cuda
