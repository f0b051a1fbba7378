#include "engine/backend/cuda/cuda_backend.h"

#include <fmt/format.h>
#include <nvtx3/nvToolsExt.h>

#include <algorithm>

#include "engine/backend/capacity.h"
#include "engine/backend/cuda/operations.h"

namespace cria::cuda {
namespace {

constexpr int kDefaultStepTokens = 2048;
// An estimate for an H100, at which 64 sequences take 1.75 times as long as one.
constexpr double kTokenCost = 0.012;
// For what the driver allocates itself: kernels as they load, graphs, cuBLAS's handle.
constexpr size_t kDriverReserveBytes = size_t{128} << 20;

/// Names a stretch of host time in NVIDIA's profilers.
class ProfilerRange {
 public:
  explicit ProfilerRange(const char* name) { nvtxRangePushA(name); }
  ProfilerRange(const ProfilerRange&) = delete;
  ProfilerRange& operator=(const ProfilerRange&) = delete;
  ~ProfilerRange() { nvtxRangePop(); }
};

size_t free_memory() {
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  check(cudaMemGetInfo(&free_bytes, &total_bytes), "measure free GPU memory");
  return free_bytes;
}

/// Names the device and checks that the model fits, before anything is allocated.
BackendInfo plan_device(const Checkpoint& checkpoint, const BackendOptions& options) {
  int ordinal = 0;
  cudaDeviceProp properties{};
  check(cudaGetDevice(&ordinal), "find the current device");
  check(cudaGetDeviceProperties(&properties, ordinal), "describe the device");
  const size_t free_bytes = free_memory();

  const std::string device = fmt::format("cuda:{}", ordinal);
  const bool takes_share = options.cache_share > 0;
  const auto tokens_in_memory = static_cast<int>(std::clamp<size_t>(
      free_bytes / page_bytes_of(checkpoint.config) * kPageTokens, 1, kMaxKvTokens));
  const Capacity wanted = wanted_capacity(checkpoint.config, options, kDefaultStepTokens,
                                          takes_share ? tokens_in_memory : kDefaultKvTokens);
  DeviceMemory working = DeviceMemory::measuring();
  const Workspace measured(working, checkpoint, options, wanted);
  const std::string memory = "GPU memory on " + device;
  MemoryBudget budget{.memory = memory,
                      .free_bytes = free_bytes,
                      .weight_bytes = checkpoint.parameters() * sizeof(Bits16),
                      .working_bytes = working.bytes() + kDriverReserveBytes};
  if (takes_share) budget.cache_share = options.cache_share;
  return {.device = device,
          .device_name = properties.name,
          .capacity = fit_capacity(wanted, checkpoint.config, options, budget),
          .asynchronous = true,
          .token_cost = kTokenCost};
}

/// The plan cannot know how the driver rounds allocations, or what cuBLAS takes. So the cache comes
/// last, and one of default size gives way if less is left than was planned.
KvCache allocate_cache(DeviceMemory& memory, const ModelConfig& config,
                       const BackendOptions& options, Capacity& capacity) {
  if (options.kv_tokens == 0) {
    const size_t left = std::max(free_memory(), kDriverReserveBytes / 2) - kDriverReserveBytes / 2;
    resize_cache(
        capacity, config,
        static_cast<int>(std::clamp<size_t>(left / page_bytes_of(config), 1, capacity.pages)));
  }
  const int pages = capacity.pages;
  KvCache cache{config.attention, config.layers, pages};
  cache.data = memory.allocate<Bits16>(2 * cache.half_size() * config.layers);
  cache.history = memory.allocate<int32_t>(static_cast<size_t>(pages) * kPageTokens);
  return cache;
}

}  // namespace

CudaBackend::CudaBackend(const Checkpoint& checkpoint, const BackendOptions& options)
    : config_(checkpoint.config),
      dtype_(options.dtype),
      stream_(make_stream()),
      queue_(make_queue(stream_.get())),
      info_(plan_device(checkpoint, options)),
      memory_(stream_.get()),
      weights_(memory_, dtype_),
      model_(checkpoint, weights_, options.progress),
      workspace_(memory_, checkpoint, options, info_.capacity),
      blas_(workspace_.blas != nullptr ? std::make_unique<Blas>(stream_.get(), workspace_.blas)
                                       : nullptr),
      cache_(allocate_cache(memory_, config_, options, info_.capacity)),
      packer_(info_.capacity, config_.attention) {
  const size_t rows = info_.capacity.logit_rows;
  for (Flight& flight : flights_) {
    flight = {.step = allocate_pinned<std::byte>(packer_.max_bytes()),
              .masks = allocate_pinned<uint32_t>(rows * mask_words(config_.vocab_size)),
              .sampled = allocate_pinned<Sampled>(rows),
              .top_logprobs = allocate_pinned<Sampled>(rows * kMaxTopLogprobs),
              .candidates = allocate_pinned<BeamCandidate>(rows * kMaxCandidatesPerBeam),
              .done = make_event()};
  }
}

CudaBackend::~CudaBackend() {
  // A step may still be writing to the buffers. If this fails, the device has stopped anyway.
  static_cast<void>(cudaStreamSynchronize(stream_.get()));
}

DeviceCounts CudaBackend::counts() const {
  DeviceCounts counts = counts_;
  counts.allocations = memory_.allocations();
  return counts;
}

void CudaBackend::launch(const Step& step) {
  const ProfilerRange range("cria: launch step");
  reporting_failures([&] {
    Flight& flight = flights_[launched_++ % flights_.size()];
    const DeviceStep& packed = flight.packed =
        packer_.pack(step, flight.step.get(), workspace_.step);
    check(cudaMemcpyAsync(workspace_.step, flight.step.get(), packed.bytes, cudaMemcpyHostToDevice,
                          queue_.stream),
          "send a step");
    if (packed.copy_count > 0) {
      copy_pages(queue_.unchained(), cache_, packed.copies, packed.copy_count);
    }
    if (!step.overlaps) inspectable_rows_ = step.rows;
    if (step.mask_count > 0) return run(packed, Part::forward);
    run(packed, Part::whole);
    fetch_results(step, flight);
  });
}

void CudaBackend::sample_masked(const Step& step) {
  const ProfilerRange range("cria: sample with masks");
  reporting_failures([&] {
    Flight& flight = flights_[(launched_ - 1) % flights_.size()];
    std::ranges::copy(step.masks, flight.masks.get());
    check(cudaMemcpyAsync(workspace_.sampler.masks, flight.masks.get(),
                          step.masks.size() * sizeof(uint32_t), cudaMemcpyHostToDevice,
                          queue_.stream),
          "send masks");
    run(flight.packed, Part::sample);
    fetch_results(step, flight);
  });
}

void CudaBackend::enqueue(const DeviceStep& step, Part part) const {
  const Operations operations(queue_, config_, dtype_, workspace_, cache_, blas_.get(), step);
  TrialOperations chosen(operations, trial_);
  if (part != Part::sample) model_.forward(chosen);
  if (part != Part::forward && !trial_.only) operations.sample();
}

void CudaBackend::run(const DeviceStep& step, Part part) {
  if (!step.replayable) return enqueue(step, part);
  OwnedGraph& graph =
      graphs_[{step.token_count, part, part == Part::forward ? SamplePlan() : step.plan}];
  if (!graph) graph = capture_graph(queue_.stream, [&] { enqueue(step, part); });
  if (!graph) return enqueue(step, part);
  check(cudaGraphLaunch(graph.get(), queue_.stream), "launch a decode step");
  ++counts_.graph_launches;
}

template <class T>
void CudaBackend::copy_to_host(T* to, const T* from, size_t count) {
  if (count == 0) return;
  check(cudaMemcpyAsync(to, from, count * sizeof(T), cudaMemcpyDeviceToHost, queue_.stream),
        "fetch tokens");
  counts_.bytes_to_host += static_cast<int64_t>(count * sizeof(T));
}

void CudaBackend::fetch_results(const Step& step, Flight& flight) {
  const SampleBatch& batch = workspace_.sampler.batch;
  flight.rows = step.rows.size();
  copy_to_host(flight.sampled.get(), batch.sampled, flight.rows);
  const auto last_asking = std::find_if(step.rows.rbegin(), step.rows.rend(),
                                        [](const SampleRow& row) { return row.logprobs > 0; });
  copy_to_host(flight.top_logprobs.get(), batch.top_logprobs,
               (step.rows.rend() - last_asking) * kMaxTopLogprobs);
  flight.candidate_count = step.candidate_count;
  copy_to_host(flight.candidates.get(), batch.candidates, flight.candidate_count);
  check(cudaEventRecord(flight.done.get(), queue_.stream), "mark the end of a step");
}

void CudaBackend::collect(StepResult& result) {
  const ProfilerRange range("cria: wait for step");
  const Flight& flight = flights_[collected_++ % flights_.size()];
  reporting_failures([&] { check(cudaEventSynchronize(flight.done.get()), "run a step"); });
  result.sampled.assign(flight.sampled.get(), flight.sampled.get() + flight.rows);
  result.top_logprobs.assign(flight.top_logprobs.get(),
                             flight.top_logprobs.get() + flight.rows * kMaxTopLogprobs);
  result.candidates.assign(flight.candidates.get(),
                           flight.candidates.get() + flight.candidate_count);
}

RowInspection CudaBackend::inspect(int row) {
  SampleBatch batch = workspace_.sampler.batch;
  batch.rows = inspectable_rows_.data();
  const Vocabulary& vocabulary = batch.vocabulary;
  counts_.bytes_to_host +=
      static_cast<int64_t>(sizeof(float) * (vocabulary.size + vocabulary.limit) + sizeof(Cuts));
  return reporting_failures([&] {
    return RowInspection{memory_.download(batch.logits + row * batch.stride, vocabulary.size),
                         memory_.download(batch.choice_logits(row), vocabulary.limit),
                         memory_.download(batch.cuts + row, 1).front()};
  });
}

void CudaBackend::set_trial(const Trial& trial) {
  trial_ = trial;
  graphs_.clear();
  queue_ = make_queue(stream_.get());
  queue_.tuning.set(trial.tuning);
}

}  // namespace cria::cuda
