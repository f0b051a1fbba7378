#pragma once

// Finds the largest model that a device has the time and the memory for, by trying ever larger
// ones.

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "engine/checkpoint/checkpoint.h"

namespace cria::check {

struct Candidate {
  std::string name;
  int64_t parameters;
  std::function<Checkpoint()> make;
};

/// Random weights, from a toy to Llama 3.1 8B's shape, as far as the host has memory for them
/// and their heads divide among the `devices`.
std::vector<Candidate> random_candidates(bool for_gpu, int devices);

/// The checkpoint's first layer, first quarter, and all of it.
std::vector<Candidate> candidates_from(const Checkpoint& checkpoint, const std::string& name);

/// Gives `seconds_for` each candidate in turn, until the next would take longer than `limit`, going
/// by its size, or does not fit in memory. Returns the last for which the call succeeded.
Candidate climb(const std::vector<Candidate>& candidates, double limit,
                const std::function<double(const Candidate&)>& seconds_for);

}  // namespace cria::check
