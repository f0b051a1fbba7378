#include "engine/backend/cuda/start_gpu.h"

#include "engine/backend/cuda_module.h"

namespace cria::cuda {
namespace {

/// By default a thread may neither wait nor allocate while any other captures a graph in global
/// mode, as PyTorch does: the call fails, and spoils that capture too. Our stream is never part of
/// such a capture, so this thread can opt out.
void ignore_others_captures() {
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  check(cudaThreadExchangeStreamCaptureMode(&mode), "set the thread's capture mode");
}

}  // namespace

StartedGpu start_gpu(int ordinal) {
  StartedGpu gpu;
  // Another process may have the GPU to itself, or have left no room for a context, or the build
  // may have no code for it.
  try {
    // First, since nearly any other call would start a context on GPU 0.
    check(cudaSetDevice(ordinal), "select the device");
    ignore_others_captures();
    gpu.stream = make_stream();
    gpu.queue = make_queue(gpu.stream.get());
    gpu.memory = measure_memory();
  } catch (const Error& error) {
    throw GpuUnavailable(error.code(), error.what());
  }
  return gpu;
}

}  // namespace cria::cuda
