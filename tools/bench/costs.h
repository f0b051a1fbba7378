#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/model/model.h"

namespace cria::bench {

/// The least that an operation must read and compute in one step, over all of its launches.
struct Cost {
  std::string operation;  ///< As in `Trial::only`, so empty for the whole step.
  int launches = 0;
  double bytes = 0;
  double flops = 0;

  [[nodiscard]] std::string name() const { return operation.empty() ? "step" : operation; }
};

struct CacheUse {
  bool eight_bit = false;
  int shared_tokens = 0;  ///< That all sequences start with, and that need be read only once.
};

/// For a step with one row of logits a sequence. The last entry is the whole step.
std::vector<Cost> costs_of(const Model& model, std::span<const SequenceSpan> sequences,
                           CacheUse use = {});

}  // namespace cria::bench
