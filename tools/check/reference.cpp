#include "tools/check/reference.h"

#include <hwy/targets.h>

#include <algorithm>
#include <cmath>

#include "engine/backend/cpu/cpu_backend.h"
#include "kernels/cpu/instruction_set.h"

namespace cria::check {

LogitRows logits_of(Backend& backend, const std::vector<Step>& steps) {
  LogitRows rows;
  for (const Step& step : steps) {
    run_step(backend, step);
    for (int row = 0; row < std::ssize(step.rows); ++row) {
      rows.push_back(backend.inspect(row).logits);
    }
  }
  return rows;
}

Reference::Reference(const Context& context) : threads_(context.options.engine.threads) {
  if (!context.on_cpu()) return;
  cpu::use_instruction_set(HWY_STATIC_TARGET);
  threads_ = 1;
  name_ = fmt::format("one {} thread's", hwy::TargetName(HWY_STATIC_TARGET));
}

Reference::~Reference() { cpu::use_instruction_set(0); }

double relative_error(const std::vector<float>& values, const std::vector<float>& expected) {
  double errors = 0;
  double squares = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    errors += std::pow(values[i] - expected[i], 2);
    squares += std::pow(expected[i], 2);
  }
  return std::sqrt(errors / squares);
}

BothLogits run_on_both(const Context& context, const Checkpoint& checkpoint,
                       BackendOptions settings, const std::vector<Step>& steps) {
  settings.token_limit = checkpoint.model.vocab_size();
  LogitRows device = logits_of(*context.open(checkpoint, settings), steps);
  const Reference reference(context);
  settings.threads = reference.threads();
  settings.exact_activations = true;
  return {std::move(device), logits_of(*open_cpu_backend(checkpoint, settings), steps),
          reference.name()};
}

Finding compare_logits(const Context& context, const Checkpoint& checkpoint,
                       const BackendOptions& settings, const std::vector<Step>& steps,
                       double limit) {
  const BothLogits logits = run_on_both(context, checkpoint, settings, steps);
  double worst = 0;
  for (size_t index = 0; const Step& step : steps) {
    for (size_t row = 0; row < step.rows.size(); ++row, ++index) {
      const double error = relative_error(logits.device[index], logits.reference[index]);
      require(error <= limit,
              "row {} of a step of {} tokens differs from {} by {:.1e}; the limit is {:.1e}", row,
              step.tokens.size(), logits.reference_name, error, limit);
      worst = std::max(worst, error);
    }
  }
  return {fmt::format("{} rows are within {:.1e} of {}; the limit is {:.1e}", logits.device.size(),
                      worst, logits.reference_name, limit),
          {{"error", worst}, {"limit", limit}}};
}

void add_piece(Step& step, const std::vector<int32_t>& tokens, const std::vector<int32_t>& pages,
               int first, int end, int rows) {
  step.overlaps = false;
  step.add_sequence(first, end - first, pages);
  for (int position = first; position < end; ++position) {
    step.tokens.push_back(tokens[position]);
    if (position >= end - rows) step.add_row({.mode = SampleMode::skip});
  }
}

}  // namespace cria::check
