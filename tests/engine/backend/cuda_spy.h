#pragma once

// Stands between the back end and the CUDA runtime, to watch its calls and make them fail.

#include <cuda_runtime_api.h>

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "tests/engine/engine_test.h"

namespace cria::testing {

struct CudaSpy {
  // What it has seen. An acquisition is of memory, a stream, an event or a graph.
  std::atomic<int> acquisitions = 0;
  std::atomic<int> held = 0;
  std::atomic<int> captures = 0;
  std::atomic<int> dependent_launches = 0;
  std::atomic<int> launches_with_no_carveout = 0;
  std::atomic<int> spinning_waits = 0;
  std::atomic<size_t> pinned_bytes = 0;
  std::atomic<size_t> pageable_bytes_sent = 0;

  // What it does. These are set while no engine is at work.
  int failing_acquisition = 0;  ///< Counted from 1.
  std::string failing_call;
  cudaError_t failure = cudaSuccess;
  int driver_version = 0;
  std::function<void(size_t& free, size_t& total)> on_memory_query;
  std::function<void()> on_capture;

  std::atomic<int> lost_device = -1;  ///< An ordinal.
};

inline std::unique_ptr<CudaSpy> spy = std::make_unique<CudaSpy>();

class SpiedTest : public EngineTest {
 protected:
  SpiedTest() { spy = std::make_unique<CudaSpy>(); }

  /// Options that keep the engine's notices.
  EngineOptions logging(EngineOptions options = {}) {
    options.on_log = [this](std::string_view line) { notices.emplace_back(line); };
    return options;
  }

  std::vector<std::string> notices;
};

}  // namespace cria::testing

#define CRIA_ON_CUDA(suite)                                    \
  INSTANTIATE_TEST_SUITE_P(, suite, ::testing::Values("cuda"), \
                           [](const auto& instance) { return instance.param; })
