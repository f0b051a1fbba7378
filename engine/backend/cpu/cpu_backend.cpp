#include "engine/backend/cpu/cpu_backend.h"

#include <fmt/format.h>
#include <hwy/targets.h>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "engine/backend/cpu/blocks/blocks.h"
#include "engine/backend/fit_capacity.h"
#include "engine/backend/step_costs.h"
#include "engine/base/host_limits.h"
#include "kernels/cpu/sampler/sampler.h"

namespace cria::cpu {
namespace {

// Enough to run the matmuls at full speed, and short enough not to stall other streams for long.
constexpr int kDefaultStepTokens = 192;
// Each expert gets only a few of them.
constexpr int kRoutedStepTokens = 512;
// For `BackendInfo::token_cost`; fitted to the times of decode steps with 1 to 16 sequences.
constexpr double kTokenCost = 0.14;
// For `BackendInfo::context_costs`: about 100 GFLOP/s and 25 GB/s a core.
constexpr double kFlopsPerByte = 4;

BackendOptions with_f16_cache(BackendOptions options) {
  options.cache_dtype = Dtype::f16;
  return options;
}

Capacity plan_capacity(const Model& model, const BackendOptions& options, int threads) {
  const AttentionLayout layout(model, options);
  const auto working_bytes = [&](const Capacity& capacity) {
    return Workspace::bytes(model, capacity) + AttentionSpace::bytes(layout, capacity, threads);
  };
  const int step_tokens = model.chosen_expert_bytes() > 0 ? kRoutedStepTokens : kDefaultStepTokens;
  return fit_capacity(wanted_capacity(model, options, step_tokens), options,
                      {.memory = "memory",
                       .free_bytes = free_host_memory(),
                       .weight_bytes = model.weight_bytes(),
                       .working_bytes = working_bytes,
                       .on_demand = true});
}

BackendInfo plan_host(const Model& model, const BackendOptions& options, int threads) {
  const Capacity capacity = plan_capacity(model, options, threads);
  std::string_view target = hwy::TargetName(hwy::SupportedAndGeneratedTargets().front());
  if (target.starts_with("AVX3")) target = "AVX-512";  // Highway's own name for it
  return {.device = "cpu",
          .device_name = fmt::format("{} thread{}, {}", threads, threads == 1 ? "" : "s", target),
          .capacity = capacity,
          .token_cost = kTokenCost + expert_token_cost(model),
          .context_costs = context_costs(model, options, kFlopsPerByte)};
}

ForwardPass<const StepContext> load_model(const Model& model, const AttentionLayout& layout,
                                          Weights& weights, const LoadProgress& progress) {
  PassBuilder builder{Loader(model, weights, progress), layout};
  model.for_each_block([&](const auto& block) { add_block(block, builder); });
  progress(model.weight_bytes());
  return std::move(builder.pass);
}

class CpuBackend final : public Backend {
 public:
  CpuBackend(const Checkpoint& checkpoint, const BackendOptions& options)
      : layout_(checkpoint.model, with_f16_cache(options)),
        pool_(thread_count(options.threads)),
        info_(plan_host(checkpoint.model, options, pool_.size())),
        rounding_(options.exact_activations ? Rounding() : Rounding::fastest()),
        weights_(checkpoint.model, options.dtype, pool_),
        pass_(load_model(checkpoint.model, layout_, weights_, options.progress)),
        workspace_(checkpoint.model, layout_, info_.capacity, pool_.size()),
        cache_(layout_.cache, info_.capacity.pages),
        missing_tokens_(options.missing_tokens),
        eos_tokens_(checkpoint.generation.eos_tokens),
        cuts_(info_.capacity.logit_rows),
        log_softmaxes_(cuts_.size()),
        adjusted_(workspace_.logits.size()) {
    batch_.logits = workspace_.logits.data();
    batch_.stride = workspace_.logit_stride;
    batch_.history = cache_.history();
    batch_.slot_tokens = workspace_.slot_tokens.data();
    batch_.adjusted = adjusted_.data();
    batch_.cuts = cuts_.data();
    batch_.log_softmaxes = log_softmaxes_.data();
    batch_.vocabulary = {checkpoint.model.vocab_size(),
                         options.token_limit,
                         missing_tokens_.data(),
                         static_cast<int>(missing_tokens_.size()),
                         eos_tokens_.data(),
                         static_cast<int>(eos_tokens_.size())};
  }

  [[nodiscard]] const BackendInfo& info() const override { return info_; }
  [[nodiscard]] DeviceCounts counts() const override { return {}; }

  void launch(const Step& step) override {
    for (const PageCopy& copy : step.copies) cache_.copy_page(copy);
    workspace_.attention.plan(step);
    const StepContext context{step, pool_, workspace_, cache_, rounding_};
    if (trial_pass_) return trial_pass_->run(context);
    pass_.run(context);
    const float* embeddings = workspace_.embeddings.data();
    result_.embeddings.assign(embeddings, embeddings + step.texts.size() * workspace_.hidden_size);
    result_.embedding_stride = workspace_.hidden_size;
    if (step.mask_count == 0 && step.texts.empty()) sample_masked(step);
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

  void set_trial(const Trial& trial) override {
    trial_pass_.reset();
    if (!trial.only.empty()) trial_pass_ = pass_.only(trial.only);
  }

 private:
  AttentionLayout layout_;
  ThreadPool pool_;
  BackendInfo info_;
  Rounding rounding_;
  Weights weights_;
  ForwardPass<const StepContext> pass_;
  std::optional<ForwardPass<const StepContext>> trial_pass_;
  Workspace workspace_;
  KvCache cache_;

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

BackendInfo plan_cpu_backend(const Checkpoint& checkpoint, const BackendOptions& options) {
  return cpu::plan_host(checkpoint.model, options, thread_count(options.threads));
}

std::unique_ptr<Backend> open_cpu_backend(const Checkpoint& checkpoint,
                                          const BackendOptions& options) {
  return std::make_unique<cpu::CpuBackend>(checkpoint, options);
}

}  // namespace cria
