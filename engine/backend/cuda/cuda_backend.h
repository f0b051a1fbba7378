#pragma once

#include <array>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "cria/error.h"
#include "engine/backend/backend.h"
#include "engine/backend/cuda/blas.h"
#include "engine/backend/cuda/resources.h"
#include "engine/backend/cuda/step_packer.h"
#include "engine/backend/cuda/weights.h"
#include "engine/backend/cuda/workspace.h"
#include "engine/model/model.h"

namespace cria::cuda {

/// Runs on the calling thread's current device, on one stream. A step is one copy to the device,
/// one graph (or, with a prompt in it, plain launches) and one copy of the chosen tokens back.
/// A step with masks is two graphs, with a copy of the masks between them.
class CudaBackend final : public Backend {
 public:
  CudaBackend(const Checkpoint& checkpoint, const BackendOptions& options);
  CudaBackend(const CudaBackend&) = delete;
  CudaBackend& operator=(const CudaBackend&) = delete;
  ~CudaBackend() override;

  [[nodiscard]] const BackendInfo& info() const override { return info_; }
  [[nodiscard]] DeviceCounts counts() const override;
  void launch(const Step& step) override;
  void sample_masked(const Step& step) override;
  void collect(StepResult& result) override;
  [[nodiscard]] RowInspection inspect(int row) override;
  void set_trial(const Trial& trial) override;

 private:
  /// The host's side of one step in flight.
  struct Flight {
    Pinned<std::byte> step;
    Pinned<uint32_t> masks;
    Pinned<Sampled> sampled;
    Pinned<Sampled> top_logprobs;
    Pinned<BeamCandidate> candidates;
    OwnedEvent done;
    DeviceStep packed;
    size_t rows = 0;
    size_t candidate_count = 0;
  };
  enum class Part { whole, forward, sample };
  /// The bucket comes first.
  using GraphKey = std::tuple<int, Part, SamplePlan>;

  void enqueue(const DeviceStep& step, Part part) const;
  void run(const DeviceStep& step, Part part);
  void fetch_results(const Step& step, Flight& flight);
  template <class T>
  void copy_to_host(T* to, const T* from, size_t count);

  ModelConfig config_;
  Dtype dtype_;
  OwnedStream stream_;
  Queue queue_;
  BackendInfo info_;
  DeviceMemory memory_;
  Weights weights_;
  Model<Weights> model_;
  Workspace workspace_;
  KvCache cache_;
  std::optional<Blas> blas_;
  StepPacker packer_;
  std::map<GraphKey, OwnedGraph> graphs_;
  Trial trial_;

  std::array<Flight, kMaxStepsInFlight> flights_;
  size_t launched_ = 0;
  size_t collected_ = 0;
  std::vector<SampleRow> inspectable_rows_;
  DeviceCounts counts_;
};

/// Runs `call`, turning a failed CUDA call into an `Error`.
template <class Call>
auto reporting_failures(const Call& call) {
  try {
    return call();
  } catch (const Failure& failure) {
    throw Error(failure.out_of_memory() ? ErrorCode::out_of_memory : ErrorCode::device,
                failure.what());
  }
}

}  // namespace cria::cuda
