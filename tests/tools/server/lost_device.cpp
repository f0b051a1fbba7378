// Preloaded into a server, this makes its GPU fail at the first decode step.

#include <cuda_runtime_api.h>

extern "C" [[gnu::visibility("default")]] cudaError_t cudaGraphLaunch(cudaGraphExec_t /*graph*/,
                                                                      cudaStream_t /*stream*/) {
  return cudaErrorLaunchFailure;
}
