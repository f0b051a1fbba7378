// A seeded run must give the same bits again, whether or not its kernels overlap.

#include <algorithm>
#include <array>

#include "tools/bench/random_model.h"
#include "tools/bench/step_hashes.h"
#include "tools/check/checks.h"

namespace cria::check {
namespace {

bool has_dependent_launch(const BackendInfo& info) {
  return std::ranges::any_of(info.details, [](const auto& detail) {
    return detail.first == "dependent launch" && detail.second == "on";
  });
}

}  // namespace

Finding check_repeats(const Context& context) {
  // The narrow matmul with its own norm and without, and the wide one.
  constexpr std::array kBatches = {1, 5, 9};
  // Attention has two chunks of keys to merge from the first step on.
  constexpr int kPromptTokens = 129;
  constexpr int kLeastSteps = 4;
  constexpr int kMostSteps = 300;

  bench::ModelShape shape = small_shape();
  shape.layers = 2;
  shape.hidden_size = 520;
  bench::StepRig rig(bench::lively_checkpoint(shape),
                     *bench::placeholder_tokenizer(shape.vocab_size),
                     {.device = context.options.engine.device,
                      .max_batch = kBatches.back(),
                      .threads = context.options.engine.threads},
                     kBatches.back(), kPromptTokens + kMostSteps);
  rig.fill_cache(kPromptTokens);

  std::vector<bench::StepHashes> hashes;
  for (const int batch : kBatches) {
    const bench::Budget time(std::min(context.options.seconds / 30, 1.0));
    hashes.push_back(bench::hash_steps(rig, {batch, kPromptTokens, kMostSteps}, kLeastSteps, time));
  }
  const char* how = has_dependent_launch(rig.info())
                        ? "with dependent launch on and off"
                        : "in a plain repeat, there being no dependent launch";
  rig.set_trial({.tuning = "dependent_launch=0"});
  size_t steps = 0;
  for (size_t index = 0; index < kBatches.size(); ++index) {
    const std::optional<int> step =
        bench::find_difference(rig, {kBatches[index], kPromptTokens, kMostSteps}, hashes[index]);
    require(!step, "step {} at batch {} differs {}", step.value_or(0), kBatches[index], how);
    steps += hashes[index].size();
  }
  return {fmt::format("{} seeded steps give the same bits {}", steps, how), {{"steps", steps}}};
}

}  // namespace cria::check
