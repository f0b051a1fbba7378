// Preloaded into a server, this makes its GPU fail at the first step.

#include <cuda_runtime_api.h>

extern "C" [[gnu::visibility("default")]] cudaError_t cudaEventSynchronize(cudaEvent_t /*event*/) {
  return cudaErrorLaunchFailure;
}
