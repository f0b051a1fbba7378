#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdlib>
#include <stdexcept>

#include "kernels/cuda/tuning.h"
#include "tools/bench/chosen_model.h"
#include "tools/bench/report.h"
#include "tools/bench/step_hashes.h"

namespace cria::bench {
namespace {

/// The settings that one run changes, each as "name=value".
using Changes = std::vector<std::string>;

std::string tuning_of(const Changes& changes) { return fmt::to_string(fmt::join(changes, ",")); }

/// The runs that follow the first: a plain repeat, then every other value of every setting. Most
/// share a run, one value of each setting. A value that would leave other settings with nothing to
/// act on runs alone.
std::vector<Changes> plan_runs(int batch, bool quantised) {
  using cuda::Tuning;
  Tuning usual;
  if (const char* settings = std::getenv("CRIA_CUDA_TUNING")) usual.set(settings);
  const auto uses_blas = [&](const Tuning& tuning) {
    return batch > tuning.most_own_tokens(quantised);
  };
  std::vector<Changes> runs(1);
  std::vector<Changes> alone;
  for (const cuda::Knob& knob : cuda::tuning_knobs()) {
    size_t next = 1;
    for (const int value : knob.values) {
      Tuning changed = usual;
      changed.*knob.field = value;
      // cuBLAS sums in another order than our matmul.
      if (value == usual.*knob.field || uses_blas(changed) != uses_blas(usual)) continue;
      const std::string change = fmt::format("{}={}", knob.name, value);
      if (knob.field == &Tuning::dependent_launch ||
          (batch > changed.narrow_tokens) != (batch > usual.narrow_tokens)) {
        alone.push_back({change});
        continue;
      }
      if (next == runs.size()) runs.emplace_back();
      runs[next++].push_back(change);
    }
  }
  runs.insert(runs.end(), alone.begin(), alone.end());
  return runs;
}

std::string describe_difference(int step, const Changes& changes, const Changes& culprits) {
  std::string text = fmt::format("  from step {} with {}", step,
                                 changes.empty() ? "nothing changed" : tuning_of(changes));
  if (!culprits.empty()) text += fmt::format("; alone, with {}", fmt::join(culprits, " and "));
  return text + "\n";
}

/// The first run takes as many steps as leave time for the others.
bool hash_batch(StepRig& rig, const Settings& settings, int batch, Budget time) {
  constexpr int kLeastSteps = 2;
  const Decoding decoding{batch, settings.prompt_tokens, settings.tokens};
  const std::vector<Changes> plan = rig.info().device == "cpu"
                                        ? std::vector<Changes>(1)
                                        : plan_runs(batch, rig.checkpoint().model.quantised());
  const Budget first_run = time.share(plan.size() + 1);
  rig.set_trial({});
  const StepHashes expected = hash_steps(rig, decoding, kLeastSteps, first_run);
  const auto difference_with = [&](const std::string& tuning) {
    rig.set_trial({.tuning = tuning});
    return find_difference(rig, decoding, expected);
  };

  boost::json::array runs;
  std::string differences;
  bool same = true;
  for (const Changes& changes : plan) {
    const std::optional<int> step = difference_with(tuning_of(changes));
    Report run = {{"tuning", tuning_of(changes)}, {"ok", !step}};
    if (step) {
      // Only the first difference is traced: that takes a run for each change.
      Changes culprits = same ? changes : Changes();
      if (culprits.size() > 1) {
        std::erase_if(culprits, [&](const std::string& one) { return !difference_with(one); });
      }
      run["first_difference"] = *step;
      run["culprits"] = boost::json::array(culprits.begin(), culprits.end());
      differences += describe_difference(*step, changes, culprits);
      same = false;
    }
    runs.push_back(run);
  }
  const std::string hash = fmt::format("{:016x}", expected.back());
  const Report report = {{"model", model_name(settings)},
                         {"layers", rig.checkpoint().model.layer_count()},
                         {"device_name", rig.info().device_name},
                         {"prompt_tokens", settings.prompt_tokens},
                         {"batch", batch},
                         {"steps", expected.size()},
                         {"hash", hash},
                         {"ok", same},
                         {"runs", runs}};
  if (settings.json) {
    print_json(report);
  } else {
    console::print(fmt::format("batch {}: {} runs of {} steps {}\n{}", batch, runs.size() + 1,
                               expected.size(), same ? "all give " + hash : "DIFFER", differences));
  }
  return same;
}

}  // namespace

void compare_hashes(const Settings& settings) {
  StepRig rig = open_step_rig(settings, settings.prompt_tokens + settings.tokens);
  const Budget time(settings.seconds);
  rig.fill_cache(settings.prompt_tokens);
  std::vector<int> differing;
  for (size_t left = settings.batches.size(); const int batch : settings.batches) {
    if (!hash_batch(rig, settings, batch, time.share(left--))) differing.push_back(batch);
  }
  if (differing.empty()) return;
  throw std::runtime_error(
      fmt::format("seeded runs differ at batch {}", fmt::join(differing, ", ")));
}

}  // namespace cria::bench
