#include "tools/check/reference.h"

#include <hwy/targets.h>

#include "engine/backend/cpu/cpu_backend.h"

namespace cria::check {
namespace {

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

}  // namespace

Reference::Reference(const Context& context) : threads_(context.options.engine.threads) {
  if (!context.on_cpu()) return;
  // Not DisableTargets, which Highway 1.0 forgets whenever it is asked what the CPU supports.
  hwy::SetSupportedTargetsForTest(HWY_STATIC_TARGET);
  threads_ = 1;
  name_ = fmt::format("one {} thread's", hwy::TargetName(HWY_STATIC_TARGET));
}

Reference::~Reference() { hwy::SetSupportedTargetsForTest(0); }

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
