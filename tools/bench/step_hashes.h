#pragma once

// Whether two runs of the same seeded decoding agree in every bit. A race would make them differ.

#include <cstdint>
#include <optional>
#include <vector>

#include "tools/bench/clock.h"
#include "tools/bench/step_rig.h"

namespace cria::bench {

/// After each step, a hash of every token and logprob so far.
using StepHashes = std::vector<uint64_t>;

/// Draws `decoding.tokens` tokens, or fewer, down to `least_steps`, if the time runs out.
StepHashes hash_steps(StepRig& rig, const Decoding& decoding, int least_steps, const Budget& time);

/// Runs those steps again, up to the first that differs, and gives its index.
std::optional<int> find_difference(StepRig& rig, const Decoding& decoding,
                                   const StepHashes& expected);

}  // namespace cria::bench
