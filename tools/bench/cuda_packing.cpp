#include "tools/bench/cuda_packing.h"

#include <memory>

#include "engine/backend/cuda/step_packer.h"
#include "kernels/cpu/buffer.h"

namespace cria::bench {

std::function<void(const Step&)> make_cuda_packing(const Capacity& capacity,
                                                   const HeadShape& shape) {
  cuda::StepPacker packer(capacity, shape);
  const auto block = std::make_shared<cpu::Buffer<std::byte>>(packer.max_bytes());
  return [packer, block](const Step& step) mutable {
    packer.pack(step, block->data(), block->data());
  };
}

}  // namespace cria::bench
