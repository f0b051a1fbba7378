#include "tools/bench/step_rig.h"

#include <stdexcept>

#include "tools/bench/chosen_model.h"
#include "tools/bench/clock.h"

namespace cria::bench {

StepRig::StepRig(const Settings& settings)
    : batch_(std::ranges::max(settings.batches)),
      context_(settings.prompt_tokens),
      repeats_(settings.repeats),
      checkpoint_(open_model(settings).checkpoint) {
  const EngineOptions& engine = settings.engine;

  const int64_t kv_tokens = int64_t{batch_} * round_up(context_, kPageTokens);
  if (kv_tokens > INT32_MAX / 2 || context_ > checkpoint_.config.max_context) {
    throw std::invalid_argument("--prompt-tokens is more than the model or its cache can hold");
  }
  std::string why_not_cuda;
  backend_ = open_backend(engine.device, checkpoint_,
                          {.dtype = choose_dtype(checkpoint_, engine.dtype),
                           .max_batch = batch_,
                           .max_context = context_,
                           .kv_tokens = static_cast<int>(kv_tokens),
                           .max_step_tokens = engine.max_step_tokens,
                           .threads = engine.threads,
                           .reproducible = engine.reproducible,
                           .token_limit = checkpoint_.config.vocab_size},
                          why_not_cuda);
}

void StepRig::fill_cache() {
  backend_->set_trial({.only = Operation::qkv});
  const int most = info().capacity.step_tokens;
  for (int sequence = 0; sequence < batch_; ++sequence) {
    for (int position = 0; position < context_; position += most) {
      Step step;
      add_span(step, sequence, position, std::min(most, context_ - position));
      run(step, 1);
    }
  }
}

Step StepRig::decode_step(int batch) const {
  Step step;
  for (int sequence = 0; sequence < batch; ++sequence) add_span(step, sequence, context_ - 1, 1);
  return step;
}

Step StepRig::prefill_step() const {
  const int count = std::min(context_, info().capacity.step_tokens);
  Step step;
  add_span(step, 0, context_ - count, count);
  return step;
}

void StepRig::add_span(Step& step, int sequence, int position, int count) const {
  const auto size = [](const std::vector<int32_t>& all) { return static_cast<int>(all.size()); };
  step.sequences.push_back({size(step.tokens), count, position, size(step.pages)});
  const int pages = ceil_div(context_, kPageTokens);
  for (int page = 0; page < pages; ++page) step.pages.push_back(sequence * pages + page);
  for (int i = 0; i < count; ++i) {
    step.tokens.push_back((sequence * 131 + (position + i) * 17) % checkpoint_.config.vocab_size);
  }
  step.logit_tokens.push_back(size(step.tokens) - 1);
  step.rows.push_back({.mode = SampleMode::greedy, .slot = sequence, .length = position + count});
}

double StepRig::seconds(const Step& step, const Trial& trial) {
  constexpr double kLeastSeconds = 0.02;
  // A whole step first, so that an operation alone has real inputs.
  backend_->set_trial({.tuning = trial.tuning});
  if (trial.only) {
    run(step, 1);
    backend_->set_trial(trial);
  }
  run(step, 1);
  const int times = 1 + static_cast<int>(kLeastSeconds / run(step, 1));
  std::vector<double> all(repeats_);
  for (double& one : all) one = run(step, times);
  return median(all);
}

void StepRig::run_once(const Step& step, const Trial& trial) {
  backend_->set_trial(trial);
  run(step, 1);
}

double StepRig::run(const Step& step, int times) {
  StepResult result;
  // The clock starts as one step ends, so an idle device's start-up is not counted.
  const bool ahead = info().asynchronous && times > 1;
  if (ahead) backend_->launch(step);
  Clock::time_point start = Clock::now();
  for (int i = 0; i < times; ++i) {
    backend_->launch(step);
    backend_->collect(result);
    if (ahead && i == 0) start = Clock::now();
  }
  if (ahead) backend_->collect(result);
  return seconds_since(start) / times;
}

}  // namespace cria::bench
