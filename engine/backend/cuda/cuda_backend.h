#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "cria/error.h"
#include "engine/backend/backend.h"
#include "engine/backend/cuda/device_plan.h"
#include "engine/backend/cuda/resources.h"
#include "engine/backend/cuda/step_context.h"
#include "engine/backend/cuda/step_graphs.h"
#include "engine/backend/cuda/step_packer.h"
#include "engine/backend/cuda/uploader.h"
#include "engine/backend/forward_pass.h"
#include "kernels/cpu/buffer.h"

namespace cria::cuda {

/// Runs on the calling thread's current device, on one stream. A step is one copy to the device,
/// one graph (or, with a prompt in it, plain launches) and one copy of the chosen tokens back.
/// A step with masks is two graphs, with a copy of the masks between them.
class CudaBackend final : public Backend {
 public:
  /// `queue` is on `stream`. With `peers`, which must outlive it, the checkpoint is this GPU's
  /// share, and only the first GPU has results to collect.
  CudaBackend(OwnedStream stream, const Queue& queue, const GpuPlan& plan,
              const Checkpoint& checkpoint, const BackendOptions& options,
              const Peers* peers = nullptr);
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
    Pinned<Sampled> sampled;
    Pinned<Sampled> top_logprobs;
    Pinned<BeamCandidate> candidates;
    Pinned<float> embeddings;
    OwnedEvent done;
    DeviceStep packed;
    size_t rows = 0;
    size_t candidate_count = 0;
    size_t embedding_values = 0;
  };

  void capture_graphs();
  void enqueue(const DeviceStep& step, StepPart part) const;
  void enqueue_sampler(const StepContext& context) const;
  void run(const DeviceStep& step, StepPart part);
  void fetch_results(const Step& step, Flight& flight);
  void finish(const Step& step, Flight& flight);
  template <class T>
  void copy_to_host(T* to, const T* from, size_t count);

  const Peers* peers_;
  AttentionLayout layout_;
  Dtype dtype_;
  OwnedStream stream_;
  Queue queue_;
  BackendInfo info_;
  DeviceMemory memory_;
  Uploader uploader_;
  ForwardPass<StepContext> pass_;
  Workspace workspace_;
  std::unique_ptr<Blas> blas_;
  KvCache cache_;
  StepPacker packer_;
  cpu::Buffer<std::byte> packed_step_;  // sized for the worst case, of which little is ever touched
  StepGraphs graphs_;
  bool in_trial_ = false;
  std::optional<ForwardPass<StepContext>> trial_pass_;

  std::array<Flight, kMaxStepsInFlight> flights_;
  size_t launched_ = 0;
  size_t collected_ = 0;
  std::vector<SampleRow> inspectable_rows_;
  DeviceCounts counts_;
};

}  // namespace cria::cuda
