#pragma once

#include <hwy/targets.h>

#include "tests/kernels/kernel_rig.h"
#include "tests/support/devices.h"

namespace cria::testing {

class KernelTest : public DeviceTest {
 protected:
  /// Runs `body` on the GPU, or on each instruction set that this CPU has.
  template <class Body>
  static void with_each_rig(const Body& body) {
    if (on_cuda()) return body(*make_cuda_rig());
    for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
      SCOPED_TRACE(hwy::TargetName(target));
      hwy::SetSupportedTargetsForTest(target);
      body(*make_cpu_rig());
    }
    hwy::SetSupportedTargetsForTest(0);
  }
};

}  // namespace cria::testing
