// Stands between the back end and the CUDA runtime, to count what it holds and make its calls fail.

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <atomic>
#include <thread>

#include "tests/engine/engine_test.h"

namespace {

std::atomic<int> held = 0;
std::atomic<int> acquisitions = 0;
std::atomic<int> failing_acquisition = 0;  // counted from 1
std::atomic<int> captures_to_spoil = 0;
std::atomic<size_t> free_once_loading = 0;  // if set, what is reported after the first allocation
std::atomic<bool> device_lost = false;

template <class... Arguments>
cudaError_t call_runtime(const char* name, Arguments... arguments) {
  return reinterpret_cast<cudaError_t (*)(Arguments...)>(dlsym(RTLD_NEXT, name))(arguments...);
}

template <class... Arguments>
cudaError_t acquire(const char* name, Arguments... arguments) {
  if (++acquisitions == failing_acquisition) return cudaErrorMemoryAllocation;
  const cudaError_t status = call_runtime(name, arguments...);
  if (status == cudaSuccess) ++held;
  return status;
}

template <class Handle>
cudaError_t release(const char* name, Handle handle) {
  --held;
  return call_runtime(name, handle);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
#define CRIA_INTERCEPT extern "C" CRIA_API cudaError_t

CRIA_INTERCEPT cudaMalloc(void** data, size_t bytes) { return acquire(__func__, data, bytes); }
CRIA_INTERCEPT cudaMallocHost(void** data, size_t bytes) { return acquire(__func__, data, bytes); }
CRIA_INTERCEPT cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return acquire(__func__, stream, flags);
}
CRIA_INTERCEPT cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return acquire(__func__, event, flags);
}
CRIA_INTERCEPT cudaGraphInstantiate(cudaGraphExec_t* out, cudaGraph_t graph,
                                    unsigned long long flags) {
  return acquire(__func__, out, graph, flags);
}
CRIA_INTERCEPT cudaFree(void* data) { return release(__func__, data); }
CRIA_INTERCEPT cudaFreeHost(void* data) { return release(__func__, data); }
CRIA_INTERCEPT cudaStreamDestroy(cudaStream_t stream) { return release(__func__, stream); }
CRIA_INTERCEPT cudaEventDestroy(cudaEvent_t event) { return release(__func__, event); }
CRIA_INTERCEPT cudaGraphExecDestroy(cudaGraphExec_t graph) { return release(__func__, graph); }

CRIA_INTERCEPT cudaMemGetInfo(size_t* free, size_t* total) {
  const cudaError_t status = call_runtime(__func__, free, total);
  if (free_once_loading > 0 && held > 1) *free = free_once_loading;
  return status;
}

CRIA_INTERCEPT cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  const cudaError_t status = call_runtime(__func__, stream, mode);
  if (captures_to_spoil > 0) {
    --captures_to_spoil;
    std::thread([] { static_cast<void>(cudaDeviceSynchronize()); }).join();
  }
  return status;
}

CRIA_INTERCEPT cudaEventSynchronize(cudaEvent_t event) {
  return device_lost ? cudaErrorLaunchFailure : call_runtime(__func__, event);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace cria::testing {
namespace {

using Faults = EngineTest;

TEST_P(Faults, EachAllocationThatFailsIsAnErrorAndLeaksNothing) {
  const auto load_and_run = [&] {
    open({.max_batch = 2, .kv_tokens = 16}).generate(greedy("Hi", 2));
  };
  acquisitions = 0;
  load_and_run();
  const int needed = acquisitions;
  EXPECT_GT(needed, 40);
  EXPECT_EQ(held, 0);
  for (int failing = 1; failing <= needed; ++failing) {
    acquisitions = 0;
    failing_acquisition = failing;
    if (failing < needed) {
      EXPECT_THAT(load_and_run, fails_with(ErrorCode::out_of_memory, "out of memory")) << failing;
    } else {
      EXPECT_NO_THROW(load_and_run()) << "the last is the graph, which a step can do without";
    }
    EXPECT_EQ(held, 0) << failing;
  }
  failing_acquisition = 0;
}

TEST_P(Faults, ADefaultCacheShrinksIfLoadingTakesMoreThanWasPlanned) {
  const ModelInfo planned = Engine(model.save(), {.device = "cuda"}).info();
  free_once_loading = (size_t{64} << 20) + planned.cache_bytes / 4;
  Engine engine(model.folder.path(), {.device = "cuda"});
  free_once_loading = 0;
  EXPECT_EQ(engine.info().kv_tokens, planned.kv_tokens / 4);
  EXPECT_EQ(engine.generate(greedy("Hi", 2)).choices[0].tokens.size(), 2U);
}

TEST_P(Faults, ADeviceWideWaitOnAnotherThreadOnlyDelaysTheGraph) {
  const Request request = nucleus("Hello", 6, 1);
  const Result expected = open().generate(request);
  Engine engine = open();
  captures_to_spoil = 2;
  expect_same_bits(engine.generate(request), expected);
  EXPECT_EQ(captures_to_spoil, 0);
  EXPECT_GE(engine.statistics().graph_launches, 3);
}

TEST_P(Faults, ALostDeviceFailsRunningWaitingAndLaterRequests) {
  {
    Engine engine = open({.max_batch = 1});
    Request request = greedy("Hello", 500);
    request.n = 1000;
    Stream running = engine.submit(request);
    Stream waiting = engine.submit(request);
    running.next();
    device_lost = true;
    const auto lost = fails_with(ErrorCode::device, "launch failure");
    EXPECT_THAT([&] { running.result(); }, lost);
    EXPECT_THAT([&] { waiting.result(); }, lost);
    EXPECT_THAT([&] { engine.generate(request); }, lost);
    device_lost = false;
  }
  EXPECT_EQ(held, 0);
}

INSTANTIATE_TEST_SUITE_P(, Faults, ::testing::Values("cuda"),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace cria::testing
