#include <numbers>

#include "kernels/cuda/embed.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/quantised/decode.cuh"
#include "kernels/cuda/warp.cuh"
#include "kernels/shapes.h"

namespace cria::cuda {
namespace {

constexpr int kEmbedThreads = 256;

/// The angle is rounded to fp32, as it was in training. Reducing it in double keeps far positions
/// exact without `sincosf`'s slow path, which needs local memory.
__device__ float2 rotation_at(int position, float frequency) {
  const double half_turns =
      static_cast<double>(static_cast<float>(position) * frequency) * std::numbers::inv_pi;
  float2 rotation;
  sincospif(static_cast<float>(half_turns - 2 * rint(half_turns / 2)), &rotation.y, &rotation.x);
  return rotation;
}

template <class T>
__device__ void look_up(const EmbedArguments& arguments, int id, int position, float* out) {
  auto* to = reinterpret_cast<float4*>(out);
  for (int i = thread_id(); i < arguments.width / 4; i += kEmbedThreads) {
    const auto quad_of = [&](const Bits16* table, size_t entry) {
      const uint2 bits = reinterpret_cast<const uint2*>(table + entry * arguments.width)[i];
      const float2 low = unpack<T>(bits.x);
      const float2 high = unpack<T>(bits.y);
      return float4{low.x, low.y, high.x, high.y};
    };
    const float4 quad = quad_of(arguments.table, id);
    const float multiplier = arguments.multiplier;
    float4 sum = {quad.x * multiplier, quad.y * multiplier, quad.z * multiplier,
                  quad.w * multiplier};
    if (arguments.positions != nullptr) add_to(sum, quad_of(arguments.positions, position));
    to[i] = sum;
  }
}

/// A thread decodes 16 columns at a time, as the lane that has them in a matmul would.
__device__ void look_up_packed(const EmbedArguments& arguments, int id, int position, float* out) {
  const int width = arguments.width;
  const bool high = id / kTilePairs % 2 != 0;
  for (int run = thread_id(); run < width / kLaneColumns; run += kEmbedThreads) {
    const Duos duos = decode_k_tile(arguments.packed_table, ceil_div(width, kTileK),
                                    id / (2 * kTilePairs), run / 4, id % kTilePairs * 4 + run % 4);
#pragma unroll
    for (int i = 0; i < kLaneColumns; ++i) {
      const float2 duo = unpack<__half>(high ? duos.values[i | 1] : duos.values[i & ~1]);
      int column = run * kLaneColumns + i;
      if (arguments.column_order != nullptr) column = arguments.column_order[column];
      float sum = (i % 2 == 0 ? duo.x : duo.y) * arguments.multiplier;
      if (arguments.positions != nullptr) {
        sum +=
            unpack<__half>(arguments.positions[static_cast<size_t>(position) * width + column]).x;
      }
      out[column] = sum;
    }
  }
}

/// One block for each token.
template <class T, bool Packed>
__global__ void __launch_bounds__(kEmbedThreads)
    embed_token(const __grid_constant__ EmbedArguments arguments) {
  wait_for_previous_kernel();
  const size_t row = blockIdx.x;
  const StepToken token = arguments.tokens[row];
  const int32_t id = resolve_token(token.input, arguments.slot_tokens);
  const int32_t cache_index = arguments.cache_indices[row];
  if (thread_id() == 0 && cache_index >= 0) arguments.history[cache_index] = id;

  float* out = arguments.residual + row * arguments.width;
  if constexpr (Packed) {
    look_up_packed(arguments, id, token.position, out);
  } else {
    look_up<T>(arguments, id, token.position, out);
  }
  float2* rotations = arguments.rotations + row * arguments.rotation_count;
  for (int i = thread_id(); i < arguments.rotation_count; i += kEmbedThreads) {
    const auto [frequency, factor] = arguments.frequencies[i];
    const float2 rotation = rotation_at(token.position, frequency);
    rotations[i] = {rotation.x * factor, rotation.y * factor};
  }
}

}  // namespace

void embed(const Queue& queue, const EmbedArguments& arguments) {
  with_type(arguments.dtype, [&]<class T>(T) {
    launch(queue, "embed tokens",
           arguments.table != nullptr ? embed_token<T, false> : embed_token<__half, true>,
           {dim3(arguments.token_count), kEmbedThreads}, arguments);
  });
}

}  // namespace cria::cuda
