#include "tests/engine/backend/cuda_spy.h"

#include <dlfcn.h>

#include <mutex>
#include <set>

namespace {

using cria::testing::spy;

std::mutex events_mutex;
std::set<cudaEvent_t> blocking_events;
thread_local bool chose_device = false;

template <class... Arguments>
cudaError_t call_runtime(const char* name, Arguments... arguments) {
  if (spy->failing_call == name) return spy->failure;
  return reinterpret_cast<cudaError_t (*)(Arguments...)>(dlsym(RTLD_NEXT, name))(arguments...);
}

template <class... Arguments>
cudaError_t acquire(const char* name, Arguments... arguments) {
  if (++spy->acquisitions == spy->failing_acquisition) return cudaErrorMemoryAllocation;
  const cudaError_t status = call_runtime(name, arguments...);
  if (status == cudaSuccess) ++spy->held;
  return status;
}

template <class Handle>
cudaError_t release(const char* name, Handle handle) {
  --spy->held;
  return call_runtime(name, handle);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
#define CRIA_INTERCEPT extern "C" CRIA_API cudaError_t

CRIA_INTERCEPT cudaMalloc(void** data, size_t bytes) { return acquire(__func__, data, bytes); }
CRIA_INTERCEPT cudaMallocHost(void** data, size_t bytes) {
  spy->pinned_bytes += bytes;
  return acquire(__func__, data, bytes);
}
CRIA_INTERCEPT cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return acquire(__func__, stream, flags);
}
CRIA_INTERCEPT cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  const cudaError_t status = acquire(__func__, event, flags);
  const std::scoped_lock lock(events_mutex);
  if (status == cudaSuccess && (flags & cudaEventBlockingSync) != 0) blocking_events.insert(*event);
  return status;
}
CRIA_INTERCEPT cudaGraphInstantiate(cudaGraphExec_t* out, cudaGraph_t graph,
                                    unsigned long long flags) {
  return acquire(__func__, out, graph, flags);
}
CRIA_INTERCEPT cudaFree(void* data) { return release(__func__, data); }
CRIA_INTERCEPT cudaFreeHost(void* data) { return release(__func__, data); }
CRIA_INTERCEPT cudaStreamDestroy(cudaStream_t stream) { return release(__func__, stream); }
CRIA_INTERCEPT cudaEventDestroy(cudaEvent_t event) {
  const std::scoped_lock lock(events_mutex);
  blocking_events.erase(event);
  return release(__func__, event);
}
CRIA_INTERCEPT cudaGraphExecDestroy(cudaGraphExec_t graph) { return release(__func__, graph); }

CRIA_INTERCEPT cudaSetDevice(int ordinal) {
  chose_device = true;
  return call_runtime(__func__, ordinal);
}
CRIA_INTERCEPT cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  EXPECT_TRUE(chose_device) << "this would start a context on GPU 0";
  return call_runtime(__func__, mode);
}
CRIA_INTERCEPT cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* kernel) {
  return call_runtime(__func__, attributes, kernel);
}
CRIA_INTERCEPT cudaGraphUpload(cudaGraphExec_t graph, cudaStream_t stream) {
  return call_runtime(__func__, graph, stream);
}

CRIA_INTERCEPT cudaDriverGetVersion(int* version) {
  const cudaError_t status = call_runtime(__func__, version);
  if (spy->driver_version > 0) *version = spy->driver_version;
  return status;
}

CRIA_INTERCEPT cudaMemGetInfo(size_t* free, size_t* total) {
  const cudaError_t status = call_runtime(__func__, free, total);
  if (spy->on_memory_query) spy->on_memory_query(*free, *total);
  return status;
}

CRIA_INTERCEPT cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                               cudaStream_t stream) {
  cudaPointerAttributes source{};
  if (kind == cudaMemcpyHostToDevice && cudaPointerGetAttributes(&source, from) == cudaSuccess &&
      source.type == cudaMemoryTypeUnregistered) {
    spy->pageable_bytes_sent += bytes;
  }
  return call_runtime(__func__, to, from, bytes, kind, stream);
}

CRIA_INTERCEPT cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel,
                                   void** arguments) {
  if (config->numAttrs > 0) ++spy->dependent_launches;
  cudaFuncAttributes attributes{};
  EXPECT_EQ(cudaFuncGetAttributes(&attributes, kernel), cudaSuccess);
  if (attributes.preferredShmemCarveout != 100) ++spy->launches_with_no_carveout;
  return call_runtime(__func__, config, kernel, arguments);
}

CRIA_INTERCEPT cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  ++spy->captures;
  const cudaError_t status = call_runtime(__func__, stream, mode);
  if (spy->on_capture) spy->on_capture();
  return status;
}

CRIA_INTERCEPT cudaStreamSynchronize(cudaStream_t stream) {
  ++spy->spinning_waits;
  return call_runtime(__func__, stream);
}

CRIA_INTERCEPT cudaEventSynchronize(cudaEvent_t event) {
  if (const std::scoped_lock lock(events_mutex); !blocking_events.contains(event)) {
    ++spy->spinning_waits;
  }
  int ordinal = 0;
  EXPECT_EQ(cudaGetDevice(&ordinal), cudaSuccess);
  return ordinal == spy->lost_device ? cudaErrorLaunchFailure : call_runtime(__func__, event);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
