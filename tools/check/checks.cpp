#include "tools/check/checks.h"

#include "tools/bench/plain_pages.h"

namespace cria::check {

std::unique_ptr<Backend> Context::open(const Checkpoint& checkpoint,
                                       BackendOptions settings) const {
  settings.threads = options.engine.threads;
  if (settings.token_limit == 0) settings.token_limit = checkpoint.model.vocab_size();
  std::string ignored;
  return open_backend(options.engine.device, checkpoint, settings, ignored);
}

StepResult run_step(Backend& backend, const Step& step) {
  StepResult result;
  backend.launch(bench::in_every_group(step, backend.info().capacity));
  if (step.mask_count > 0) backend.sample_masked(step);
  backend.collect(result);
  return result;
}

Facts facts_of(const BackendInfo& info) {
  Facts facts = info.details;
  for (const std::string& notice : info.notices) facts.emplace_back("notice", notice);
  return facts;
}

}  // namespace cria::check
