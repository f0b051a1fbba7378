#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/rms_norm.cuh"

namespace cria::cuda {
namespace {

template <class T>
__global__ void __launch_bounds__(kNormThreads)
    rms_norm_row(NormInput input, int width, Bits16* out) {
  __shared__ float warp_sums[kNormWarps];

  wait_for_previous_kernel();
  normalise_rows<T, 1>(input, static_cast<int>(blockIdx.x), 1, width,
                       out + static_cast<size_t>(blockIdx.x) * width, width, warp_sums);
}

/// The variance gets a pass of its own, since a difference of squares would cancel.
template <class T>
__global__ void __launch_bounds__(kNormThreads)
    layer_norm_row(NormInput input, int width, Bits16* out) {
  wait_for_previous_kernel();
  const float4* row = input.row(static_cast<int>(blockIdx.x), width);
  const auto mean_of = [&](const auto& term) {
    float sum = 0;
    for (int i = thread_id(); i < width / 4; i += kNormThreads) {
      const float4 x = row[i];
      sum += term(x.x) + term(x.y) + term(x.z) + term(x.w);
    }
    return block_reduce<kNormThreads>(sum, Sum()) / static_cast<float>(width);
  };
  const float mean = mean_of([](float x) { return x; });
  const float scale =
      rsqrtf(mean_of([&](float x) { return (x - mean) * (x - mean); }) + input.epsilon);

  auto* quads = reinterpret_cast<uint2*>(out + static_cast<size_t>(blockIdx.x) * width);
  for (int i = thread_id(); i < width / 4; i += kNormThreads) {
    const float4 x = row[i];
    const float4 gain = reinterpret_cast<const float4*>(input.gain)[i];
    const float4 shift = reinterpret_cast<const float4*>(input.shift)[i];
    quads[i] = {
        pack<T>((x.x - mean) * scale * gain.x + shift.x, (x.y - mean) * scale * gain.y + shift.y),
        pack<T>((x.z - mean) * scale * gain.z + shift.z, (x.w - mean) * scale * gain.w + shift.w)};
  }
}

}  // namespace

void normalise(const Queue& queue, const NormInput& input, int row_count, int width, Dtype dtype,
               Bits16* out) {
  with_type(dtype, [&]<class T>(T) {
    launch(queue, "normalise", input.shift != nullptr ? layer_norm_row<T> : rms_norm_row<T>,
           {dim3(row_count), kNormThreads}, input, width, out);
  });
}

}  // namespace cria::cuda
