#pragma once

#include "tests/support/devices.h"

namespace cria::testing {

/// Whether there are so many GPUs. If CUDA has not started, the simulator is told to have four,
/// with no peer access, as consumer cards have none.
inline bool has_gpus(int count) {
  // NOLINTBEGIN(concurrency-mt-unsafe): no other thread has started
  setenv("PTXSIM_DEVICES", "4", /*overwrite=*/0);
  setenv("PTXSIM_PEER", "0", /*overwrite=*/0);
  // NOLINTEND(concurrency-mt-unsafe)
  const bool has_them = bench::has_cuda_device(count - 1);
  const bool is_alone = ::testing::UnitTest::GetInstance()->test_to_run_count() == 1;
  EXPECT_TRUE(has_them || !is_set("PTXSIM") || !is_alone) << "the simulator has too few devices";
  return has_them;
}

/// "cuda:0,1", and so on.
inline std::string first_gpus(int count) {
  std::string device = "cuda:0";
  for (int ordinal = 1; ordinal < count; ++ordinal) device += "," + std::to_string(ordinal);
  return device;
}

}  // namespace cria::testing
