#pragma once

#include <functional>

#include "engine/backend/cuda/resources.h"

namespace cria::bench {

/// The device's seconds for one `enqueue`, over a graph of `iterations` that has run once before.
inline double device_seconds(cudaStream_t stream, int iterations,
                             const std::function<void()>& enqueue) {
  using cuda::check;
  const cuda::OwnedGraph graph = cuda::capture_graph(stream, [&] {
    for (int i = 0; i < iterations; ++i) enqueue();
  });
  const cuda::OwnedEvent start = cuda::make_event(cudaEventDefault);
  const cuda::OwnedEvent end = cuda::make_event(cudaEventDefault);
  check(cudaGraphLaunch(graph.get(), stream), "warm up");
  check(cudaEventRecord(start.get(), stream), "start the clock");
  check(cudaGraphLaunch(graph.get(), stream), "launch the timed work");
  check(cudaEventRecord(end.get(), stream), "stop the clock");
  check(cudaEventSynchronize(end.get()), "run the timed work");
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start.get(), end.get()), "read the clock");
  return milliseconds / 1e3 / iterations;
}

}  // namespace cria::bench
