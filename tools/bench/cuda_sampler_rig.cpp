#include "tools/bench/cuda_sampler_rig.h"

#include <optional>

#include "engine/backend/cuda/sampler_buffers.h"
#include "kernels/cuda/sampler/full_sort.h"
#include "tools/bench/cpu_sampler_rig.h"
#include "tools/bench/cuda_clock.h"

namespace cria::bench {
namespace {

using cuda::check;

class CudaSamplerRig final : public SamplerRig {
 public:
  explicit CudaSamplerRig(const SamplerInput& input)
      : input_(input),
        stream_(cuda::make_stream()),
        queue_(cuda::make_queue(stream_.get())),
        memory_(stream_.get()),
        buffers_(memory_, input.rows.size(), input.vocab_size, input.token_limit,
                 input.missing_tokens, input.eos_tokens),
        rows_(memory_.upload(input.rows)) {
    SampleBatch& batch = buffers_.batch;
    batch.rows = rows_;
    batch.row_count = static_cast<int>(input.rows.size());
    batch.biases = memory_.upload(input.biases);
    batch.pages = memory_.upload(input.pages);
    batch.history = memory_.upload(input.history);
    batch.masks = memory_.upload(input.masks);
    for (size_t row = 0; row < input.rows.size(); ++row) {
      memory_.write(buffers_.logits + row * batch.stride, &input.logits[row * input.vocab_size],
                    row_bytes());
    }
  }

  [[nodiscard]] std::string device_name() const override {
    int ordinal = 0;
    cudaDeviceProp properties{};
    check(cudaGetDevice(&ordinal), "find the current device");
    check(cudaGetDeviceProperties(&properties, ordinal), "describe the device");
    return properties.name;
  }

  void set_rows(const std::vector<SampleRow>& rows) override {
    input_.rows = rows;
    memory_.write(rows_, rows.data(), rows.size() * sizeof(SampleRow));
    if (host_) host_->set_rows(rows);
  }

  SamplerOutput run(SamplerMethod method) override {
    prepare(method);
    if (method == SamplerMethod::on_host) return sample_on_host();
    enqueue(method);
    const SampleBatch& batch = buffers_.batch;
    const size_t rows = batch.row_count;
    return {memory_.download(batch.sampled, rows),
            memory_.download(batch.top_logprobs, rows * kMaxTopLogprobs),
            memory_.download(batch.cuts, rows), memory_.download(batch.slot_tokens, rows),
            memory_.download(batch.candidates, rows * kMaxCandidatesPerBeam)};
  }

  /// In a graph and with the logits just read, as they are in a decode step.
  double time(SamplerMethod method, int iterations) override {
    prepare(method);
    if (method == SamplerMethod::on_host) {
      sample_on_host();
      return seconds_each(iterations, [&] { sample_on_host(); });
    }
    return device_seconds(queue_.stream, iterations, [&] { enqueue(method); });
  }

 private:
  [[nodiscard]] size_t row_bytes() const { return sizeof(float) * input_.vocab_size; }

  void prepare(SamplerMethod method) {
    if (method == SamplerMethod::full_sort && sort_scratch_ == nullptr) {
      sort_scratch_ = memory_.allocate<std::byte>(
          cuda::full_sort_bytes(buffers_.batch.row_count, input_.vocab_size));
    }
    if (method == SamplerMethod::on_host && !host_) {
      std::vector<float>& logits = host_.emplace(input_, 0).logits();
      check(cudaHostRegister(logits.data(), logits.size() * sizeof(float), cudaHostRegisterDefault),
            "pin the host's logits");
      pinned_.reset(logits.data());
    }
  }

  void enqueue(SamplerMethod method) const {
    if (method == SamplerMethod::full_sort) {
      return cuda::sample_by_full_sort(queue_, buffers_.batch, buffers_.workspace, sort_scratch_);
    }
    cuda::sample(queue_, buffers_.batch, buffers_.workspace, cuda::SamplePlan(input_.rows));
  }

  SamplerOutput sample_on_host() {
    check(cudaMemcpy2DAsync(pinned_.get(), row_bytes(), buffers_.logits,
                            sizeof(float) * buffers_.batch.stride, row_bytes(), input_.rows.size(),
                            cudaMemcpyDeviceToHost, queue_.stream),
          "copy the logits");
    check(cudaStreamSynchronize(queue_.stream), "copy the logits");
    return host_->run(SamplerMethod::select);
  }

  SamplerInput input_;
  cuda::OwnedStream stream_;
  cuda::Queue queue_;
  cuda::DeviceMemory memory_;
  cuda::SamplerBuffers buffers_;
  SampleRow* rows_;
  std::byte* sort_scratch_ = nullptr;
  std::optional<CpuSamplerRig> host_;
  cuda::Owned<void*, cudaHostUnregister> pinned_;
};

}  // namespace

std::unique_ptr<SamplerRig> open_cuda_sampler_rig(const SamplerInput& input, int ordinal) {
  check(cudaSetDevice(ordinal), "select the device");
  return std::make_unique<CudaSamplerRig>(input);
}

}  // namespace cria::bench
