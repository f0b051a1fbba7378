#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/checkpoint/checkpoint.h"
#include "engine/model/trial.h"

namespace cria::bench {

/// The least that an operation must read and compute in one step, over all of its launches.
struct Cost {
  const char* name;
  std::optional<Operation> operation;
  int launches;
  double bytes;
  double flops;
};

/// For a step with one row of logits a sequence. The last entry is the whole step.
std::vector<Cost> costs_of(const Checkpoint& checkpoint, std::span<const SequenceSpan> sequences);

}  // namespace cria::bench
