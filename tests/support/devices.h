#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <string>
#include <string_view>

#include "tools/bench/sampler_rig.h"

namespace cria::testing {

inline bool is_set(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && std::string_view(value) == "1";
}

/// A test that runs once on each back end. Its name ends in "/cpu" or "/cuda".
class DeviceTest : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (!on_cuda() || bench::has_cuda_device(0)) return;
    if (is_set("CRIA_REQUIRE_CUDA")) FAIL() << "CRIA_REQUIRE_CUDA is set, and there is no GPU";
    GTEST_SKIP() << "no CUDA device";
  }

  [[nodiscard]] static bool on_cuda() { return GetParam() == "cuda"; }
  /// A simulated GPU is thousands of times slower, and gets smaller sizes.
  [[nodiscard]] static bool simulated() { return on_cuda() && is_set("PTXSIM"); }
};

}  // namespace cria::testing

#define CRIA_ON_BOTH_DEVICES(suite)                                   \
  INSTANTIATE_TEST_SUITE_P(, suite, ::testing::Values("cpu", "cuda"), \
                           [](const auto& instance) { return instance.param; })
