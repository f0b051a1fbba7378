#include <cuda_runtime_api.h>
#include <fmt/format.h>

#include "cria/export.h"
#include "engine/backend/cuda_module.h"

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

}  // namespace

extern "C" CRIA_API const cria::Module<cria::CudaProbe> cria_module = {CRIA_VERSION, why_unusable};
