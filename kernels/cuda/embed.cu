#include <numbers>

#include "kernels/cuda/embed.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/warp.cuh"
#include "kernels/shapes.h"

namespace cria::cuda {
namespace {

constexpr int kThreads = 256;

/// The angle is rounded to fp32, as it was in training. Reducing it in double keeps far positions
/// exact without `sincosf`'s slow path, which needs local memory.
__device__ float2 rotation_at(int position, float frequency) {
  const double half_turns =
      static_cast<double>(static_cast<float>(position) * frequency) * std::numbers::inv_pi;
  float2 rotation;
  sincospif(static_cast<float>(half_turns - 2 * rint(half_turns / 2)), &rotation.y, &rotation.x);
  return rotation;
}

/// One block for each token.
template <class T>
__global__ void __launch_bounds__(kThreads) embed_token(EmbedArguments arguments) {
  wait_for_previous_kernel();
  const size_t row = blockIdx.x;
  const StepToken token = arguments.tokens[row];
  const int32_t id = resolve_token(token.input, arguments.slot_tokens);
  if (thread_id() == 0 && token.cache_index >= 0) arguments.history[token.cache_index] = id;

  auto* to = reinterpret_cast<float4*>(arguments.residual + row * arguments.width);
  for (int i = thread_id(); i < arguments.width / 4; i += kThreads) {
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
    if (arguments.positions != nullptr) add_to(sum, quad_of(arguments.positions, token.position));
    to[i] = sum;
  }
  const int pairs = arguments.head_dim / 2;
  for (int i = thread_id(); i < arguments.rope_count * pairs; i += kThreads) {
    const auto [frequency, factor] = arguments.frequencies[i];
    const float2 rotation = rotation_at(token.position, frequency);
    const size_t table_row = i / pairs * arguments.token_count + row;
    arguments.rotations[table_row * pairs + i % pairs] = {rotation.x * factor, rotation.y * factor};
  }
}

}  // namespace

void embed(const Queue& queue, const EmbedArguments& arguments) {
  with_type(arguments.dtype, [&]<class T>(T) {
    launch(queue, "embed tokens", embed_token<T>, {dim3(arguments.token_count), kThreads},
           arguments);
  });
}

}  // namespace cria::cuda
