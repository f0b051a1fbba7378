#include "tools/bench/step_rig.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "engine/backend/choose_dtype.h"
#include "engine/backend/fit_capacity.h"
#include "engine/runtime/device_setup.h"
#include "tools/bench/clock.h"
#include "tools/bench/estimates.h"
#include "tools/bench/plain_pages.h"
#include "tools/bench/prose.h"

namespace cria::bench {
namespace {

/// Sets an unset option to what the run needs.
void require_room(const char* flag, int& option, int64_t needed) {
  if (option == 0) option = static_cast<int>(std::min<int64_t>(needed, kMaxKvTokens));
  if (option < needed)
    throw std::invalid_argument(fmt::format("this run needs {} {}", flag, needed));
}

}  // namespace

EngineOptions with_room(EngineOptions options, int batch, int context, int shared_pages) {
  require_room("--max-batch", options.max_batch, batch);
  require_room("--max-context", options.max_context, context);
  require_room("--kv-tokens", options.kv_tokens,
               kPageTokens * (shared_pages +
                              int64_t{batch} * (ceil_div(context, kPageTokens) - shared_pages)));
  return options;
}

void require_tokens(const StepResult& result) {
  if (std::ranges::any_of(result.sampled, [](const Sampled& one) { return one.token < 0; })) {
    throw std::runtime_error("the logits held NaN");
  }
}

StepRig::StepRig(Checkpoint checkpoint, const tokenizer::Tokenizer& tokenizer,
                 const EngineOptions& options, int batch, int context, int shared_tokens)
    : checkpoint_(std::move(checkpoint)),
      context_(context),
      shared_pages_(shared_tokens / kPageTokens),
      text_(tokenizer.encode(kPromptText, false)) {
  const Model& model = checkpoint_.model;
  const EngineOptions engine = with_room(options, batch, context, shared_pages_);
  if (engine.max_context > model.max_context) {
    throw std::invalid_argument(fmt::format("the model takes {} tokens in a sequence, not {}",
                                            model.max_context, engine.max_context));
  }
  if (engine.max_batch > 4096 || engine.kv_tokens > kMaxKvTokens) {
    throw std::invalid_argument("--max-batch or --kv-tokens is more than an engine takes");
  }
  for (int32_t& token : text_) token %= model.vocab_size();
  const int pages = ceil_div(context, kPageTokens);
  for (int sequence = 0; sequence < batch; ++sequence) {
    std::vector<int32_t>& table = page_tables_.emplace_back(pages);
    std::iota(table.begin(), table.end(), sequence * (pages - shared_pages_));
    std::iota(table.begin(), table.begin() + shared_pages_, 0);
  }
  options_ = backend_options(engine, model);
  options_.dtype = choose_dtype(model, options.dtype);
  backend_ = open_backend(engine.device, checkpoint_, options_, why_not_cuda_);
}

void StepRig::read_prompts(int length) {
  for (int sequence = 0; sequence < std::ssize(page_tables_); ++sequence) {
    read_prompt(sequence, length, {.mode = SampleMode::greedy});
  }
}

void StepRig::fill_cache(int length) {
  set_trial({.only = "qkv"});
  read_prompts(length);
  set_trial({});
}

void StepRig::decode(const Decoding& decoding, const RowSource& row_for,
                     const StepListener& on_step) {
  // The pages after the prompt change places. Otherwise a kernel that read a key too early would
  // find the right one, left there by the last run.
  const int prompt_pages = ceil_div(decoding.prompt_tokens - 1, kPageTokens);
  for (std::vector<int32_t>& table : page_tables_) {
    if (prompt_pages == std::ssize(table)) break;
    std::rotate(table.begin() + prompt_pages, table.end() - 1, table.end());
  }

  Step step;
  int launched = 0;
  const auto launch_next = [&] {
    const int generated = launched % decoding.tokens;
    SampleRow row = row_for(launched);
    row.choice = launched++ / decoding.tokens;
    step.clear();
    for (int sequence = 0; sequence < decoding.batch; ++sequence) {
      row.seed = sequence;
      add_span(step, sequence, decoding.prompt_tokens - 1 + generated, 1, row);
      if (generated > 0) step.tokens.back() = token_in_slot(sequence);
    }
    backend_->launch(finish(step));
  };

  StepResult result;
  const bool ahead = info().asynchronous;
  Clock::time_point last = Clock::now();
  if (ahead) launch_next();
  for (int index = 0;; ++index) {
    launch_next();
    backend_->collect(result);
    const Clock::time_point now = Clock::now();
    const std::chrono::duration<double> taken = now - std::exchange(last, now);
    if (!on_step(index, result, taken.count())) break;
  }
  if (ahead) backend_->collect(result);
}

double StepRig::first_token_seconds(int length, const SampleRow& row) {
  const Clock::time_point start = Clock::now();
  read_prompt(0, length, row);
  return seconds_since(start);
}

Step StepRig::decode_step(int batch, int tokens) const {
  if (batch * tokens > info().capacity.step_tokens) {
    throw std::invalid_argument(fmt::format("this run needs --max-step-tokens {}", batch * tokens));
  }
  const bool is_draft =
      tokens <= kMaxDraftTokens + 1 && batch * tokens <= info().capacity.logit_rows;
  Step step;
  for (int sequence = 0; sequence < batch; ++sequence) {
    add_span(step, sequence, context_ - tokens, tokens, {.mode = SampleMode::greedy});
    for (int guess = 1; is_draft && guess < tokens; ++guess) {
      step.add_row({.mode = SampleMode::greedy});
      step.logit_tokens.back() -= guess;
    }
  }
  return finish(step);
}

Step StepRig::prefill_step() const {
  const int count = std::min(context_, info().capacity.step_tokens);
  Step step;
  add_span(step, 0, context_ - count, count, {.mode = SampleMode::greedy});
  return finish(step);
}

double StepRig::seconds(const Step& step, const Trial& trial, int repeats) {
  constexpr double kLeastSeconds = 0.02;
  // A whole step first, so that an operation alone has real inputs.
  set_trial({.tuning = trial.tuning});
  if (!trial.only.empty()) {
    run(step, 1);
    set_trial(trial);
  }
  run(step, 1);
  const int times = 1 + static_cast<int>(kLeastSeconds / run(step, 1));
  std::vector<double> all(repeats);
  for (double& one : all) one = run(step, times);
  return median(all);
}

void StepRig::run_once(const Step& step, const Trial& trial) {
  set_trial(trial);
  run(step, 1);
}

void StepRig::add_span(Step& step, int sequence, int position, int count, SampleRow row) const {
  row.first_page = step.add_sequence(position, count, page_tables_[sequence]);
  for (int i = 0; i < count; ++i) {
    step.tokens.push_back(text_[(sequence + position + i) % text_.size()]);
  }
  row.slot = sequence;
  row.length = position + count;
  step.add_row(row);
}

void StepRig::read_prompt(int sequence, int length, const SampleRow& row) {
  const int most = info().capacity.step_tokens;
  for (int position = sequence == 0 ? 0 : shared_tokens(); position < length; position += most) {
    Step step;
    add_span(step, sequence, position, std::min(most, length - position), row);
    if (position + most < length) {
      step.rows.clear();
      step.logit_tokens.clear();
    }
    run(finish(step), 1);
  }
}

Step StepRig::finish(const Step& step) const { return in_every_group(step, info().capacity); }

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
