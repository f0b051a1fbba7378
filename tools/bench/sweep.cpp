#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stdexcept>

#include "kernels/cuda/tuning.h"
#include "tools/bench/chosen_model.h"
#include "tools/bench/clock.h"
#include "tools/bench/report.h"

namespace cria::bench {
namespace {

// A smaller gain is within the noise of two timings.
constexpr double kLeastGain = 0.005;

/// Tries each setting in turn, keeping the best of those before it. One that is begun is finished.
void sweep_batch(StepRig& rig, const Settings& settings, int batch, Budget time) {
  const Step step = rig.decode_step(batch);
  const auto microseconds = [&](const std::string& tuning) {
    return 1e6 * rig.seconds(step, {.tuning = tuning}, settings.repeats);
  };
  const auto say = [&](const std::string& line) {
    if (!settings.json) console::print(line + "\n");
  };
  say(fmt::format("batch {} on {}, microseconds a step", batch, rig.info().device_name));

  const double untuned = microseconds("");
  double tuned = untuned;
  std::string best;
  Report tried;
  std::vector<std::string> untried;
  for (const cuda::Knob& knob : cuda::tuning_knobs()) {
    const std::string name(knob.name);
    if (time.spent()) {
      untried.push_back(name);
      continue;
    }
    double least = tuned * (1 - kLeastGain);
    const std::string before = best.empty() ? "" : best + ",";
    std::string line = fmt::format("  {:<22}", name);
    Report times;
    for (const int value : knob.values) {
      const std::string tuning = fmt::format("{}{}={}", before, name, value);
      const double taken = microseconds(tuning);
      times[std::to_string(value)] = taken;
      line += fmt::format("  {}: {:.0f}", value, taken);
      if (taken >= least) continue;
      least = taken;
      best = tuning;
    }
    tried[name] = times;
    say(line);
    // Timed afresh, since the least of several timings flatters.
    tuned = microseconds(best);
  }

  if (!untried.empty()) say(fmt::format("  no time for {}", fmt::join(untried, ", ")));
  say(fmt::format("  from {:.0f} to {:.0f} with CRIA_CUDA_TUNING={}", untuned, tuned, best));
  if (!settings.json) return;
  const Report report = {{"model", model_name(settings)},
                         {"layers", rig.checkpoint().model.layer_count()},
                         {"device_name", rig.info().device_name},
                         {"prompt_tokens", settings.prompt_tokens},
                         {"batch", batch},
                         {"default_microseconds", untuned},
                         {"best_microseconds", tuned},
                         {"best", best},
                         {"microseconds", tried},
                         {"untried", boost::json::array(untried.begin(), untried.end())}};
  print_json(report);
}

}  // namespace

void sweep_tuning(const Settings& settings) {
  StepRig rig = open_step_rig(settings, settings.prompt_tokens);
  if (rig.info().device == "cpu") throw std::invalid_argument("--sweep needs a GPU");
  const Budget time(settings.seconds);
  rig.fill_cache(settings.prompt_tokens);
  for (size_t left = settings.batches.size(); const int batch : settings.batches) {
    sweep_batch(rig, settings, batch, time.share(left--));
  }
}

}  // namespace cria::bench
