#include "tests/kernels/kernel_rig.h"

namespace cria::testing {

std::unique_ptr<KernelRig> make_cuda_rig(std::string_view) { return nullptr; }

}  // namespace cria::testing
