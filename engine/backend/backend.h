#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/backend/capacity.h"
#include "engine/backend/step.h"
#include "engine/checkpoint/checkpoint.h"

namespace cria {

/// Called often during a load, with the bytes of weights on the device so far. It may throw.
using LoadProgress = std::function<void(size_t loaded)>;

struct BackendOptions {
  Dtype dtype = Dtype::bf16;  ///< Of the matrices.
  /// Of a GPU's keys and values; unset is `dtype`. The CPU's are always f16.
  std::optional<Dtype> cache_dtype;
  bool eight_bit_cache = false;    ///< If so, they are only widened to that type as they are read.
  bool exact_activations = false;  ///< Whether the CPU's matmuls read fp32, however slow.
  // As in EngineOptions.
  int max_batch = 1;
  int max_context = 0;
  int kv_tokens = 0;
  size_t memory_budget = 0;
  int max_step_tokens = 0;
  int threads = 0;
  bool reproducible = false;
  double cache_share = 0;
  bool offload = false;  ///< Only for a model that does not fit otherwise: it shrinks the cache.
  /// For a draft model: what the model that is loaded after it needs at least.
  size_t reserved_bytes = 0;
  /// For a model that has a draft model: what that has taken of `memory_budget`.
  size_t draft_bytes = 0;
  /// For a plan: what an earlier plan would take of the memory that is still free.
  size_t planned_bytes = 0;
  int gpus = 1;  ///< For one GPU's share of a model: how many there are.
  /// For a plan on several GPUs: takes each to be as the first is, and so starts no other.
  bool is_suggestion = false;
  bool is_group_of_one = false;  ///< For a test of NCCL on a machine with one GPU.
  // As in the sampler's Vocabulary.
  int token_limit = 0;
  std::vector<int32_t> missing_tokens;

  LoadProgress progress = [](size_t) {};
};

/// What each cached token adds to a step in the layers that have one window, as a share of the time
/// to read the weights.
struct ContextCost {
  int window = 0;
  double read = 0;   ///< Once for a sequence.
  double token = 0;  ///< For each of the sequence's new tokens.
};

struct BackendInfo {
  std::string device;
  std::string device_name;
  Capacity capacity;
  bool asynchronous = false;  ///< Whether `launch` returns before the step has run.
  /// What each token adds to a step, as a share of the time to read the weights.
  double token_cost = 0;
  std::vector<ContextCost> context_costs;
  /// For a bug report: the card, its driver, versions and settings, each as a name and a value.
  std::vector<std::pair<std::string, std::string>> details;
  size_t offloaded_bytes = 0;        ///< Of weights, which `capacity` leaves out.
  double bus_tokens_per_second = 0;  ///< As in `ModelInfo`.
  /// A step's time, over that on one device with all the weights in its memory.
  double slowdown = 1;
  int gpus = 1;                      ///< That share the model.
  std::vector<std::string> notices;  ///< For `EngineOptions::on_log`.
};

struct DeviceCounts {
  int64_t graph_launches = 0;
  int64_t bytes_to_host = 0;
  int64_t allocations = 0;
};

/// What the sampler saw and did in one row.
struct RowInspection {
  std::vector<float> logits;
  std::vector<float> adjusted;  ///< After bias, penalties and bans; ends at the token limit.
  Cuts cuts;
};

/// Lets a benchmark time the shipped operations one at a time, and try other launch settings.
struct Trial {
  /// The name of the operations to run, after which nothing is sampled. Empty runs the whole step.
  std::string only;
  std::string tuning;  ///< For `cuda::Tuning::set`.
};

/// A model on a device. It is made, used and destroyed by one thread.
///
/// Steps take effect in the order launched, so a page or slot that the host frees can go to the
/// very next step, even while an earlier step that uses it is still running.
class Backend {
 public:
  static constexpr int kMaxStepsInFlight = 2;

  virtual ~Backend() = default;

  [[nodiscard]] virtual const BackendInfo& info() const = 0;
  [[nodiscard]] virtual DeviceCounts counts() const = 0;

  /// Starts a step, and is done with `step` when it returns. Only an asynchronous back end takes
  /// a second step before the first is collected. A step with masks stops at its logits.
  virtual void launch(const Step& step) = 0;

  /// Samples the newest step, now that its masks are written.
  virtual void sample_masked(const Step& step) = 0;

  /// Waits for the oldest step in flight.
  virtual void collect(StepResult& result) = 0;

  /// Copies a row of the last step to the host, for diagnostics. That step must not overlap, and
  /// must have been collected.
  [[nodiscard]] virtual RowInspection inspect(int row) = 0;

  /// For benchmarks: how later steps are to run. No step may be in flight.
  virtual void set_trial(const Trial& trial) = 0;
};

/// The numbers in "cuda:N" or "cuda:N,M,...", or 0 for "cuda". Throws `Error` for any other name.
std::vector<int> cuda_ordinals(std::string_view device);

/// How many devices share the model: 1 unless it is such a list.
int device_count(std::string_view device);
/// Throws if it is a list.
void require_device_to_offload(std::string_view device);

/// `device`, or the first of a list.
std::string first_device(std::string_view device);

/// Ever longer lists that add this machine's other GPUs of the same kind to `device`.
std::vector<std::string> with_more_gpus(std::string_view device);

/// Opens the back end that `EngineOptions::device` names. If "auto" passes over a GPU back end that
/// this build has, `why_not_cuda` says why.
std::unique_ptr<Backend> open_backend(std::string_view device, const Checkpoint& checkpoint,
                                      const BackendOptions& options, std::string& why_not_cuda);

/// The `info()` of the back end that `open_backend` would give, or its error. Nothing is loaded.
BackendInfo plan_backend(std::string_view device, const Checkpoint& checkpoint,
                         const BackendOptions& options, std::string& why_not_cuda);

}  // namespace cria
