#include <fmt/format.h>

#include <stdexcept>

#include "kernels/cuda/tuning.h"
#include "tools/bench/step_rig.h"
#include "tools/cli/console.h"

namespace cria::bench {
namespace {

// A smaller gain is within the noise of two timings.
constexpr double kLeastGain = 0.002;

/// Tries each setting in turn, keeping the best of those before it.
void sweep_step(StepRig& rig, const Step& step) {
  std::string best;
  const double untuned = rig.seconds(step, {});
  for (const cuda::Knob& knob : cuda::tuning_knobs()) {
    double least = rig.seconds(step, {.tuning = best}) * (1 - kLeastGain);
    const std::string before = best;
    std::string line = fmt::format("  {:<22}", knob.name);
    for (const int value : knob.values) {
      const std::string tuning =
          fmt::format("{}{}{}={}", before, before.empty() ? "" : ",", knob.name, value);
      const double seconds = rig.seconds(step, {.tuning = tuning});
      line += fmt::format("  {}: {:.0f}", value, 1e6 * seconds);
      if (seconds >= least) continue;
      least = seconds;
      best = tuning;
    }
    cli::print(line + "\n");
  }
  cli::print(fmt::format("  from {:.0f} to {:.0f} with CRIA_CUDA_TUNING={}\n", 1e6 * untuned,
                         1e6 * rig.seconds(step, {.tuning = best}), best));
}

}  // namespace

void sweep_tuning(const Settings& settings) {
  StepRig rig(settings);
  if (rig.info().device == "cpu") throw std::invalid_argument("--sweep needs a GPU");
  rig.fill_cache();
  for (const int batch : settings.batches) {
    cli::print(fmt::format("batch {} on {}, microseconds a step\n", batch, rig.info().device_name));
    sweep_step(rig, rig.decode_step(batch));
  }
}

}  // namespace cria::bench
