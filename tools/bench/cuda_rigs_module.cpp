#include <memory>

#include "cria/export.h"
#include "engine/backend/cuda/step_packer.h"
#include "engine/backend/modules.h"
#include "kernels/cpu/buffer.h"
#include "tools/bench/cuda_rigs.h"
#include "tools/bench/cuda_sampler_rig.h"

namespace cria::bench {
namespace {

bool has_device(int ordinal) {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess && ordinal < count;
}

Packing make_packing(const Capacity& capacity, const HeadShape& shape) {
  cuda::StepPacker packer(capacity, shape);
  const auto block = std::make_shared<cpu::Buffer<std::byte>>(packer.max_bytes());
  return [packer, block](const Step& step) mutable {
    packer.pack(step, block->data(), block->data());
  };
}

constexpr CudaRigs kRigs = {has_device, open_cuda_sampler_rig, make_packing};

}  // namespace
}  // namespace cria::bench

extern "C" CRIA_API const cria::Module<const cria::bench::CudaRigs> cria_module = {
    CRIA_VERSION, &cria::bench::kRigs};
