#include <fmt/core.h>

#include "cria/export.h"
#include "engine/backend/cuda/cuda_backend.h"
#include "engine/backend/cuda_module.h"

namespace cria::cuda {
namespace {

std::string why_unusable(int ordinal) {
  int count = 0;
  int major = 0;
  cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    return fmt::format("no NVIDIA driver for CUDA {} is installed", CUDART_VERSION / 1000);
  }
  if (status == cudaSuccess && ordinal >= count) {
    return fmt::format("the number of GPUs is {}", count);
  }
  if (status == cudaSuccess) {
    status = cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, ordinal);
  }
  if (status != cudaSuccess) return cudaGetErrorString(status);
  if (major < 8) return fmt::format("its compute capability is {}.x, and cria needs 8.0", major);
  return {};
}

std::unique_ptr<Backend> open(int ordinal, const Checkpoint& checkpoint,
                              const BackendOptions& options) {
  return reporting_failures([&] {
    check(cudaSetDevice(ordinal), "select the device");
    return std::make_unique<CudaBackend>(checkpoint, options);
  });
}

}  // namespace
}  // namespace cria::cuda

extern "C" CRIA_API const cria::CudaModule cria_cuda_module = {
    CRIA_VERSION, cria::cuda::why_unusable, cria::cuda::open};
