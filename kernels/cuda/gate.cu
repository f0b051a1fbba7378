#include "kernels/cuda/gate.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/matmul/epilogue.cuh"
#include "kernels/cuda/warp.cuh"

namespace cria::cuda {
namespace {

constexpr int kGateThreads = 256;

__global__ void __launch_bounds__(kGateThreads) gate_token(GateArguments arguments) {
  wait_for_previous_kernel();
  const size_t token = blockIdx.x;
  for (int i = thread_id(); i < arguments.width; i += kGateThreads) {
    const float gate = gelu(arguments.gates[token * arguments.width + i]);
    arguments.out[token * arguments.width + i] =
        narrow_to(arguments.dtype, gate * arguments.values[token * arguments.value_stride + i]);
  }
}

}  // namespace

void gate_values(const Queue& queue, const GateArguments& arguments) {
  launch(queue, "gate values", gate_token, {dim3(arguments.tokens), kGateThreads}, arguments);
}

}  // namespace cria::cuda
