#include <cstdlib>
#include <string_view>

#include "kernels/cuda/queue.h"

namespace cria::cuda {
namespace {

// CUDA 12.3. An older driver cannot put a dependent launch in a graph, yet runs any CUDA 12 build.
constexpr int kChainedGraphDriver = 12030;

__global__ void probe() {}

int device_attribute(cudaDeviceAttr attribute) {
  int device = 0;
  int value = 0;
  check(cudaGetDevice(&device), "find the current device");
  check(cudaDeviceGetAttribute(&value, attribute, device), "describe the device");
  return value;
}

bool chaining_switched_off() {
  const char* setting = std::getenv("CRIA_CUDA_PDL");
  return setting != nullptr && std::string_view(setting) == "0";
}

}  // namespace

Queue make_queue(cudaStream_t stream) {
  // Ask about the code, not the card: sm_80 PTX runs on sm_90, but lacks dependent launch's waits.
  cudaFuncAttributes code{};
  check(cudaFuncGetAttributes(&code, probe),
        "load kernels for this GPU (is it in CMAKE_CUDA_ARCHITECTURES?)");
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "ask the driver's version");
  Queue queue{stream,
              device_attribute(cudaDevAttrMultiProcessorCount),
              static_cast<size_t>(device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin)),
              code.ptxVersion,
              code.ptxVersion >= 90 && driver >= kChainedGraphDriver,
              {.dependent_launch = chaining_switched_off() ? 0 : 1}};
  if (const char* settings = std::getenv("CRIA_CUDA_TUNING")) queue.tuning.set(settings);
  return queue;
}

}  // namespace cria::cuda
