#pragma once

#include <hwy/targets.h>

#include "kernels/cpu/instruction_set.h"
#include "kernels/cuda/tuning.h"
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
      cpu::use_instruction_set(target);
      body(*make_cpu_rig());
    }
    cpu::use_instruction_set(0);
  }
};

/// `run` takes a CUDA rig and gives its output.
template <class Run>
void expect_the_same_with_any_tuning(const Run& run) {
  const std::vector<float> expected = run(*make_cuda_rig());
  for (const cuda::Knob& knob : cuda::tuning_knobs()) {
    for (const int value : knob.values) {
      if (value == cuda::Tuning().*knob.field) continue;
      const std::string tuning = std::string(knob.name) + "=" + std::to_string(value);
      EXPECT_TRUE(run(*make_cuda_rig(tuning)) == expected) << tuning;
    }
  }
}

}  // namespace cria::testing
