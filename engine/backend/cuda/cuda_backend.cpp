#include "engine/backend/cuda/cuda_backend.h"

#include <fmt/format.h>
#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <chrono>

#include "engine/backend/cuda/blocks/blocks.h"
#include "engine/base/readable.h"

namespace cria::cuda {
namespace {

/// Names a stretch of host time in NVIDIA's profilers.
class ProfilerRange {
 public:
  explicit ProfilerRange(const char* name) { nvtxRangePushA(name); }
  ProfilerRange(const ProfilerRange&) = delete;
  ProfilerRange& operator=(const ProfilerRange&) = delete;
  ~ProfilerRange() { nvtxRangePop(); }
};

ForwardPass<StepContext> load_model(const Model& model, const AttentionLayout& layout,
                                    Weights weights, const LoadProgress& progress) {
  PassBuilder builder{Loader(model, weights, progress), layout};
  model.for_each_block([&](const auto& block) { add_block(block, builder); });
  progress(model.weight_bytes());
  return std::move(builder.pass);
}

/// cuBLAS loads its code and allocates in its first multiplication. That has to come before the
/// cache takes what is left, and before any capture.
std::unique_ptr<Blas> start_blas(cudaStream_t stream, const Workspace& workspace, Dtype dtype,
                                 const Capacity& capacity, const HeadShape& shape) {
  if (workspace.blas == nullptr) return nullptr;
  auto blas = std::make_unique<Blas>(stream, workspace.blas);
  // Any product will do. `hidden` is all zeros, and a row of `products` holds at least a query.
  const int tokens = std::min({capacity.step_tokens, shape.q_width(), 128});
  blas->multiply({workspace.hidden, dtype, tokens, shape.q_width()}, workspace.hidden, tokens,
                 {workspace.products, static_cast<size_t>(tokens)});
  return blas;
}

}  // namespace

CudaBackend::CudaBackend(OwnedStream stream, const Queue& queue, const GpuPlan& plan,
                         const Checkpoint& checkpoint, const BackendOptions& options,
                         const Peers* peers)
    : peers_(peers),
      layout_(checkpoint.model, options),
      dtype_(options.dtype),
      stream_(std::move(stream)),
      queue_(queue),
      info_(plan.info),
      memory_(stream_.get()),
      uploader_(stream_.get()),
      pass_(load_model(
          checkpoint.model, layout_,
          Weights(checkpoint.model, plan.offload, memory_, uploader_, dtype_, options.threads),
          options.progress)),
      workspace_(memory_, queue_, checkpoint, layout_, options, info_.capacity, plan.offload),
      blas_(start_blas(stream_.get(), workspace_, dtype_, info_.capacity,
                       layout_.kinds.front().cache.shape)),
      cache_(allocate_cache(memory_, layout_.cache, options, peers, info_.capacity)),
      packer_(info_.capacity, set_up_attention(queue_, layout_, info_.capacity)),
      packed_step_(workspace_.step_bytes),
      graphs_(stream_.get(), peers,
              [this](const DeviceStep& step, StepPart part) { enqueue(step, part); }) {
  const size_t rows = info_.capacity.logit_rows;
  for (Flight& flight : flights_) {
    flight = {.sampled = allocate_pinned<Sampled>(rows),
              .top_logprobs = allocate_pinned<Sampled>(rows * kMaxTopLogprobs),
              .candidates = allocate_pinned<BeamCandidate>(rows * kMaxCandidatesPerBeam),
              .done = make_event()};
    if (checkpoint.model.head.pools) {
      flight.embeddings = allocate_pinned<float>(rows * workspace_.embedding_width);
    }
  }
  info_.details.emplace_back("cuBLAS", blas_ ? blas_->version() : "not used");
  if (!checkpoint.model.head.pools) capture_graphs();  // which only decoding uses
  check(cudaStreamSynchronize(queue_.stream), "load the model");
}

void CudaBackend::capture_graphs() {
  const size_t free_before = measure_memory().free_bytes;
  const auto start = std::chrono::steady_clock::now();
  for (const DeviceStep& step : packer_.replayable_sizes(packed_step_.data(), workspace_.step)) {
    graphs_.capture_size(step);
  }
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  const size_t failures = graphs_.failures();
  const size_t bytes = free_before - std::min(free_before, measure_memory().free_bytes);
  info_.details.emplace_back(
      "graphs", fmt::format("{} captured in {:.3f} s, taking {}", graphs_.attempts() - failures,
                            taken.count(), readable_bytes(bytes)));
  if (failures == 0) return;
  info_.notices.push_back(
      fmt::format("{} of {} graphs could not be captured, so their steps will be slower: {}",
                  failures, graphs_.attempts(), graphs_.first_failure()));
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
  Flight& flight = flights_[launched_++ % flights_.size()];
  const DeviceStep& packed = flight.packed =
      packer_.pack(step, packed_step_.data(), workspace_.step);
  uploader_.send(workspace_.step, packed_step_.data(), packed.bytes);
  if (packed.copy_count > 0) {
    copy_pages(queue_.unchained(), cache_, packed.copies, packed.copy_count);
  }
  if (!step.overlaps) inspectable_rows_ = step.rows;
  if (step.mask_count > 0) return run(packed, StepPart::forward);
  run(packed, StepPart::whole);
  finish(step, flight);
}

void CudaBackend::sample_masked(const Step& step) {
  const ProfilerRange range("cria: sample with masks");
  Flight& flight = flights_[(launched_ - 1) % flights_.size()];
  uploader_.send(workspace_.sampler.masks, step.masks.data(), step.masks.size() * sizeof(uint32_t));
  run(flight.packed, StepPart::sample);
  finish(step, flight);
}

void CudaBackend::enqueue(const DeviceStep& step, StepPart part) const {
  StepContext context{step,        queue_, dtype_, workspace_, cache_, packer_.attention(),
                      blas_.get(), peers_};
  // Kernels may overlap only if each waits for the one before, which cuBLAS does not promise.
  if (context.uses_blas(step.token_count)) context.queue.chained = context.may_chain = false;
  if (part != StepPart::sample) (trial_pass_ ? *trial_pass_ : pass_).run(context);
  if (part != StepPart::forward && !trial_pass_) enqueue_sampler(context);
}

void CudaBackend::enqueue_sampler(const StepContext& context) const {
  const DeviceStep& step = context.step;
  if (step.row_count == 0 || step.text_count > 0) return;
  SampleBatch batch = workspace_.sampler.batch;
  batch.rows = step.rows;
  batch.row_count = step.row_count;
  batch.biases = step.biases;
  batch.pages = step.pages;
  batch.history = cache_.history;
  sample(context.queue, batch, workspace_.sampler.workspace, step.plan);
}

void CudaBackend::run(const DeviceStep& step, StepPart part) {
  // A benchmark tries many settings on few sizes, so it captures only what it meets.
  if (in_trial_ && step.replayable) graphs_.capture(step, part);
  if (!step.replayable || !graphs_.launch(step, part)) return enqueue(step, part);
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
  flight.embedding_values = step.texts.size() * workspace_.embedding_width;
  copy_to_host(flight.embeddings.get(), workspace_.embeddings, flight.embedding_values);
  flight.rows = step.rows.size() - step.texts.size();
  copy_to_host(flight.sampled.get(), batch.sampled, flight.rows);
  const auto last_asking = std::find_if(step.rows.rbegin(), step.rows.rend(),
                                        [](const SampleRow& row) { return row.logprobs > 0; });
  copy_to_host(flight.top_logprobs.get(), batch.top_logprobs,
               (step.rows.rend() - last_asking) * kMaxTopLogprobs);
  flight.candidate_count = step.candidate_count;
  copy_to_host(flight.candidates.get(), batch.candidates, flight.candidate_count);
}

void CudaBackend::finish(const Step& step, Flight& flight) {
  if (peers_ == nullptr || peers_->rank == 0) fetch_results(step, flight);
  check(cudaEventRecord(flight.done.get(), queue_.stream), "mark the end of a step");
}

void CudaBackend::collect(StepResult& result) {
  const ProfilerRange range("cria: wait for step");
  const Flight& flight = flights_[collected_++ % flights_.size()];
  check(cudaEventSynchronize(flight.done.get()), "run a step");
  result.sampled.assign(flight.sampled.get(), flight.sampled.get() + flight.rows);
  result.top_logprobs.assign(flight.top_logprobs.get(),
                             flight.top_logprobs.get() + flight.rows * kMaxTopLogprobs);
  result.candidates.assign(flight.candidates.get(),
                           flight.candidates.get() + flight.candidate_count);
  result.embeddings.assign(flight.embeddings.get(),
                           flight.embeddings.get() + flight.embedding_values);
  result.embedding_stride = workspace_.embedding_width;
}

RowInspection CudaBackend::inspect(int row) {
  SampleBatch batch = workspace_.sampler.batch;
  batch.rows = inspectable_rows_.data();
  const Vocabulary& vocabulary = batch.vocabulary;
  counts_.bytes_to_host +=
      static_cast<int64_t>(sizeof(float) * (vocabulary.size + vocabulary.limit) + sizeof(Cuts));
  return RowInspection{memory_.download(batch.logits + row * batch.stride, vocabulary.size),
                       memory_.download(batch.choice_logits(row), vocabulary.limit),
                       memory_.download(batch.cuts + row, 1).front()};
}

void CudaBackend::set_trial(const Trial& trial) {
  in_trial_ = true;
  trial_pass_.reset();
  if (!trial.only.empty()) trial_pass_ = pass_.only(trial.only);
  graphs_.clear();
  queue_ = make_queue(stream_.get());
  queue_.tuning.set(trial.tuning);
  packer_ = {info_.capacity, set_up_attention(queue_, layout_, info_.capacity)};
}

}  // namespace cria::cuda
