#pragma once

#include <functional>
#include <map>
#include <string>
#include <tuple>

#include "engine/backend/cuda/group/peers.h"
#include "engine/backend/cuda/resources.h"
#include "engine/backend/cuda/step_packer.h"

namespace cria::cuda {

/// A step with masks runs in two parts, with a copy of the masks between them.
enum class StepPart { whole, forward, sample };

/// The CUDA graphs of the steps that can be replayed. While any thread captures one, CUDA fails
/// every `cudaDeviceSynchronize` in the process, so an engine captures them all as it loads.
class StepGraphs {
 public:
  /// Launches a part of a step on the stream.
  using Enqueue = std::function<void(const DeviceStep&, StepPart)>;

  /// `peers` may be null. Otherwise they all capture the same graphs, at the same time.
  StepGraphs(cudaStream_t stream, const Peers* peers, Enqueue enqueue)
      : stream_(stream), peers_(peers), enqueue_(std::move(enqueue)) {}

  /// Captures all that a step of this size can need, whatever its rows ask of the sampler.
  void capture_size(DeviceStep step);
  /// Tries once for each graph. If that fails, for any reason, its steps use plain launches.
  /// But a capture that fails halfway on one of several GPUs leaves them out of step, and throws.
  void capture(DeviceStep step, StepPart part);
  void clear() { graphs_.clear(); }

  /// Returns false, having done nothing, if there is no graph for it.
  bool launch(const DeviceStep& step, StepPart part) const;

  [[nodiscard]] size_t attempts() const { return graphs_.size(); }
  [[nodiscard]] size_t failures() const;
  [[nodiscard]] const std::string& first_failure() const { return first_failure_; }

 private:
  using Key = std::tuple<int, StepPart, SamplePlan>;  // the padded number of tokens comes first

  cudaStream_t stream_;
  const Peers* peers_;
  Enqueue enqueue_;
  std::map<Key, OwnedGraph> graphs_;  // null where the capture failed
  std::string first_failure_;
};

}  // namespace cria::cuda
