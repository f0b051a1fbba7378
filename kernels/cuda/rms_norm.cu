#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/rms_norm.cuh"

namespace cria::cuda {
namespace {

template <class T>
__global__ void __launch_bounds__(kNormThreads)
    normalise_row(NormInput input, int width, Bits16* out) {
  __shared__ float warp_sums[kNormWarps];
  wait_for_previous_kernel();
  normalise_rows<T, 1>(input, static_cast<int>(blockIdx.x), 1, width,
                       out + static_cast<size_t>(blockIdx.x) * width, width, warp_sums);
}

}  // namespace

void rms_norm(const Queue& queue, const NormInput& input, int row_count, int width, Dtype dtype,
              Bits16* out) {
  with_type(dtype, [&]<class T>(T) {
    launch(queue, "normalise", normalise_row<T>, {dim3(row_count), kNormThreads}, input, width,
           out);
  });
}

}  // namespace cria::cuda
