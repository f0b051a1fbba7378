#pragma once

// Move-only owners of CUDA's handles. A release that fails is ignored: the device is already lost,
// and the call that found that out has reported it.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <type_traits>
#include <vector>

#include "kernels/cuda/queue.h"

namespace cria::cuda {

template <auto Release>
struct Releaser {
  template <class Handle>
  void operator()(Handle handle) const {
    static_cast<void>(Release(handle));
  }
};

template <class Handle, auto Release>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser<Release>>;

using OwnedStream = Owned<cudaStream_t, cudaStreamDestroy>;
using OwnedEvent = Owned<cudaEvent_t, cudaEventDestroy>;
using OwnedGraph = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;
template <class T>
using Pinned = std::unique_ptr<T, Releaser<cudaFreeHost>>;

/// Does not synchronise with the default stream, which belongs to the program that embeds us.
OwnedStream make_stream();
/// By default, a thread that waits for it sleeps. CUDA would otherwise spin a core.
OwnedEvent make_event(unsigned flags = cudaEventDisableTiming | cudaEventBlockingSync);

struct MemoryState {
  size_t free_bytes = 0;
  size_t total_bytes = 0;
};

/// Of the current device.
MemoryState measure_memory();

/// Records what `enqueue` launches on `stream`, ready to be replayed. If it throws, nothing has
/// been launched and the stream is usable. Another thread can make it, by synchronising the device.
OwnedGraph capture_graph(cudaStream_t stream, const std::function<void()>& enqueue);

template <class T>
Pinned<T> allocate_pinned(size_t count) {
  void* data = nullptr;
  check(cudaMallocHost(&data, count * sizeof(T)), "allocate pinned host memory");
  return Pinned<T>(static_cast<T*>(data));
}

/// Owns buffers on the device. Each is an allocation of its own, so that a memory checker sees an
/// overrun. Fills and uploads are ordered on the stream.
class DeviceMemory {
 public:
  explicit DeviceMemory(cudaStream_t stream) : stream_(stream) {}

  /// Allocates nothing and gives null pointers, to learn what a set of buffers would take.
  static DeviceMemory measuring();

  template <class T>
  T* allocate(size_t count) {
    return static_cast<T*>(allocate_bytes(count * sizeof(T)));
  }

  template <class T>
  T* allocate_zeroed(size_t count) {
    T* data = allocate<T>(count);
    if (data != nullptr)
      check(cudaMemsetAsync(data, 0, count * sizeof(T), stream_), "clear memory");
    return data;
  }

  template <class T>
  T* upload(const std::vector<T>& values) {
    T* data = allocate<T>(values.size());
    if (data != nullptr) write(data, values.data(), values.size() * sizeof(T));
    return data;
  }

  /// Pinned, so that kernels can read it over the bus. It is not counted below.
  std::byte* allocate_on_host(size_t bytes);

  /// Done with `from`, which is not pinned, when it returns.
  void write(void* to, const void* from, size_t bytes) const;

  /// Waits for the stream.
  template <class T>
  std::vector<T> download(const T* from, size_t count) const {
    std::vector<T> values(count);
    read(values.data(), from, count * sizeof(T));
    return values;
  }

  [[nodiscard]] size_t bytes() const { return bytes_; }
  [[nodiscard]] int64_t allocations() const { return static_cast<int64_t>(buffers_.size()); }

 private:
  void* allocate_bytes(size_t bytes);
  void read(void* to, const void* from, size_t bytes) const;

  cudaStream_t stream_;
  bool measuring_ = false;
  size_t bytes_ = 0;
  std::vector<Owned<void*, cudaFree>> buffers_;
  std::vector<Pinned<std::byte>> host_buffers_;
};

}  // namespace cria::cuda
