#include "engine/backend/cuda/resources.h"

#include <exception>

namespace cria::cuda {

OwnedStream make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  return OwnedStream(stream);
}

OwnedEvent make_event(unsigned flags) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags), "create an event");
  return OwnedEvent(event);
}

MemoryState measure_memory() {
  MemoryState memory;
  check(cudaMemGetInfo(&memory.free_bytes, &memory.total_bytes), "measure free GPU memory");
  return memory;
}

OwnedGraph capture_graph(cudaStream_t stream, const std::function<void()>& enqueue) {
  // Thread-local, so that other threads of the program may go on allocating and copying.
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal),
        "start capturing a graph");
  std::exception_ptr failure;
  try {
    enqueue();
  } catch (...) {
    failure = std::current_exception();  // the capture has to be ended all the same
  }
  cudaGraph_t captured = nullptr;
  const cudaError_t status = cudaStreamEndCapture(stream, &captured);
  const Owned<cudaGraph_t, cudaGraphDestroy> graph(captured);
  if (failure) std::rethrow_exception(failure);
  check(status, "capture a graph");

  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph.get(), 0), "instantiate a graph");
  OwnedGraph owned(executable);
  check(cudaGraphUpload(executable, stream), "upload a graph");  // or its first launch would
  return owned;
}

DeviceMemory DeviceMemory::measuring() {
  DeviceMemory memory(nullptr);
  memory.measuring_ = true;
  return memory;
}

void* DeviceMemory::allocate_bytes(size_t bytes) {
  bytes_ += bytes;
  if (measuring_ || bytes == 0) return nullptr;
  void* data = nullptr;
  check(cudaMalloc(&data, bytes), "allocate GPU memory");
  buffers_.push_back(Owned<void*, cudaFree>(data));
  return data;
}

std::byte* DeviceMemory::allocate_on_host(size_t bytes) {
  if (bytes == 0) return nullptr;
  return host_buffers_.emplace_back(allocate_pinned<std::byte>(bytes)).get();
}

void DeviceMemory::write(void* to, const void* from, size_t bytes) const {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream_), "copy to the GPU");
  check(cudaStreamSynchronize(stream_), "copy to the GPU");
}

void DeviceMemory::read(void* to, const void* from, size_t bytes) const {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream_), "copy from the GPU");
  check(cudaStreamSynchronize(stream_), "copy from the GPU");
}

}  // namespace cria::cuda
