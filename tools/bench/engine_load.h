#pragma once

#include <memory>

#include "engine/runtime/runtime.h"
#include "tools/bench/chosen_model.h"

namespace cria::bench {

/// An engine that holds the largest batch at `length` tokens each, so that nothing is preempted,
/// and that computes every prompt afresh.
std::unique_ptr<Runtime> open_runtime(const Settings& settings, const ChosenModel& model,
                                      int length);

/// For exactly `tokens` of output, whatever the checkpoint's defaults.
Request request_for(const TextOrTokens& prompt, int tokens, double temperature, double top_p);

struct Lengths {
  int prompt;
  int output;
};

/// A request of exactly these lengths. `index` varies its prompt and its seed.
Job make_job(const Runtime& runtime, int index, Lengths lengths, double temperature, double top_p);

}  // namespace cria::bench
