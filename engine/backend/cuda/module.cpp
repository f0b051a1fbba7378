#include "cria/export.h"
#include "engine/backend/cuda/cuda_backend.h"
#include "engine/backend/cuda_module.h"

namespace cria::cuda {
namespace {

std::unique_ptr<Backend> open(int ordinal, const Checkpoint& checkpoint,
                              const BackendOptions& options) {
  return reporting_failures([&] {
    check(cudaSetDevice(ordinal), "select the device");
    return std::make_unique<CudaBackend>(checkpoint, options);
  });
}

}  // namespace
}  // namespace cria::cuda

extern "C" CRIA_API const cria::Module<cria::CudaOpen> cria_module = {CRIA_VERSION,
                                                                      cria::cuda::open};
