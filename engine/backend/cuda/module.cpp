#include "cria/export.h"
#include "engine/backend/cuda/cuda_backend.h"
#include "engine/backend/cuda/device_plan.h"
#include "engine/backend/cuda/group/group_backend.h"
#include "engine/backend/cuda/group/group_plan.h"
#include "engine/backend/cuda/start_gpu.h"
#include "engine/backend/cuda_module.h"

namespace cria::cuda {
namespace {

BackendInfo plan(std::span<const int> ordinals, const Checkpoint& checkpoint,
                 const BackendOptions& options) {
  if (ordinals.size() > 1) return plan_group(ordinals, checkpoint, options).info;
  const StartedGpu gpu = start_gpu(ordinals.front());
  return plan_device(gpu.queue, gpu.memory, checkpoint, options).info;
}

std::unique_ptr<Backend> open(std::span<const int> ordinals, const Checkpoint& checkpoint,
                              const BackendOptions& options) {
  if (ordinals.size() > 1 || options.is_group_of_one)
    return open_group(ordinals, checkpoint, options);
  StartedGpu gpu = start_gpu(ordinals.front());
  const GpuPlan planned = plan_device(gpu.queue, gpu.memory, checkpoint, options);
  return std::make_unique<CudaBackend>(std::move(gpu.stream), gpu.queue, planned, checkpoint,
                                       options);
}

constexpr CudaEntries kEntries{plan, open, gpus_like};

}  // namespace
}  // namespace cria::cuda

extern "C" CRIA_API const cria::Module<const cria::CudaEntries> cria_module = {
    CRIA_VERSION, &cria::cuda::kEntries};
