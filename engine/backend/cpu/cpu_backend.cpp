#include "engine/backend/cpu/cpu_backend.h"

#include <fmt/format.h>
#include <hwy/targets.h>

#include <cstdint>
#include <functional>
#include <string>
#include <utility>

#include "engine/backend/capacity.h"
#include "engine/backend/cpu/host_memory.h"
#include "engine/backend/cpu/operations.h"
#include "engine/model/model.h"
#include "kernels/cpu/sampler/sampler.h"

namespace cria::cpu {
namespace {

// Enough to run the matmuls at full speed, and short enough not to stall other streams for long.
constexpr int kDefaultStepTokens = 192;
// From the time of decode steps with 1 to 16 sequences.
constexpr double kTokenCost = 0.14;

Capacity plan_capacity(const Checkpoint& checkpoint, const BackendOptions& options) {
  const ModelConfig& config = checkpoint.config;
  const Capacity wanted = wanted_capacity(config, options, kDefaultStepTokens);
  return fit_capacity(wanted, config, options,
                      {.memory = "memory",
                       .free_bytes = free_host_memory(),
                       .weight_bytes = checkpoint.parameters() * sizeof(Bits16),
                       .working_bytes = std::bind_front(Operations::working_bytes, config),
                       .on_demand = true});
}

class CpuBackend final : public Backend {
 public:
  CpuBackend(const Checkpoint& checkpoint, const BackendOptions& options)
      : pool_(options.threads),
        info_{.device = "cpu",
              .device_name =
                  fmt::format("{} x {}", pool_.size(),
                              hwy::TargetName(hwy::SupportedAndGeneratedTargets().front())),
              .capacity = plan_capacity(checkpoint, options),
              .token_cost = kTokenCost},
        weights_(checkpoint, options.dtype, pool_),
        model_(checkpoint, weights_, options.progress),
        operations_(checkpoint.config, info_.capacity, pool_),
        missing_tokens_(options.missing_tokens),
        eos_tokens_(checkpoint.generation.eos_tokens),
        cuts_(info_.capacity.logit_rows),
        log_softmaxes_(cuts_.size()) {
    operations_.expose(batch_);
    adjusted_ = Buffer<float>(info_.capacity.logit_rows * batch_.stride);
    batch_.adjusted = adjusted_.data();
    batch_.cuts = cuts_.data();
    batch_.log_softmaxes = log_softmaxes_.data();
    batch_.vocabulary = {checkpoint.config.vocab_size, options.token_limit,
                         missing_tokens_.data(),       static_cast<int>(missing_tokens_.size()),
                         eos_tokens_.data(),           static_cast<int>(eos_tokens_.size())};
  }

  [[nodiscard]] const BackendInfo& info() const override { return info_; }
  [[nodiscard]] DeviceCounts counts() const override { return {}; }

  void launch(const Step& step) override {
    operations_.begin(step);
    TrialOperations chosen(operations_, trial_);
    model_.forward(chosen);
    if (!trial_.only && step.mask_count == 0) sample_masked(step);
  }

  void sample_masked(const Step& step) override {
    rows_ = step.rows;
    result_.sampled.resize(rows_.size());
    result_.top_logprobs.resize(rows_.size() * kMaxTopLogprobs);
    result_.candidates.resize(step.candidate_count);
    batch_.rows = rows_.data();
    batch_.row_count = static_cast<int>(rows_.size());
    batch_.biases = step.biases.data();
    batch_.pages = step.pages.data();
    batch_.masks = step.masks.data();
    batch_.candidates = result_.candidates.data();
    batch_.sampled = result_.sampled.data();
    batch_.top_logprobs = result_.top_logprobs.data();
    sample(pool_, batch_);
  }

  void collect(StepResult& result) override { std::swap(result, result_); }

  [[nodiscard]] RowInspection inspect(int row) override {
    const float* logits = batch_.logits + row * batch_.stride;
    const float* adjusted = batch_.choice_logits(row);
    return {{logits, logits + batch_.vocabulary.size},
            {adjusted, adjusted + batch_.vocabulary.limit},
            cuts_[row]};
  }

  void set_trial(const Trial& trial) override { trial_ = trial; }

 private:
  ThreadPool pool_;
  BackendInfo info_;
  Weights weights_;
  Model<Weights> model_;
  Operations operations_;
  Trial trial_;

  std::vector<int32_t> missing_tokens_;
  std::vector<int32_t> eos_tokens_;
  std::vector<SampleRow> rows_;
  std::vector<Cuts> cuts_;
  std::vector<LogSoftmax> log_softmaxes_;
  Buffer<float> adjusted_;
  SampleBatch batch_;
  StepResult result_;
};

}  // namespace
}  // namespace cria::cpu

namespace cria {

std::unique_ptr<Backend> open_cpu_backend(const Checkpoint& checkpoint,
                                          const BackendOptions& options) {
  return std::make_unique<cpu::CpuBackend>(checkpoint, options);
}

}  // namespace cria
