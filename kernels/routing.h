#pragma once

// What the kernels of both back ends know of a mixture of experts. Each token chooses a few
// experts. The step's choices are then sorted by expert, and a choice's *place* in that order is
// its row in the experts' inputs and outputs.

#include <cstdint>

namespace cria {

inline constexpr int kMaxExperts = 1024;
inline constexpr int kMaxChosenExperts = 64;

/// A token takes the experts with the highest logits, and on a tie the lower index. Their weights
/// are a softmax of the logits.
struct RoutingRule {
  int experts = 0;
  int chosen = 0;
  bool renormalises = true;  ///< Whether the softmax is over the chosen alone, or over all.
};

struct ExpertChoice {
  int32_t expert = 0;
  int32_t place = 0;
  float weight = 0;
};

/// Consecutive places that chose one expert.
struct alignas(16) ExpertRun {
  int32_t expert = 0;
  int32_t first = 0;
  int32_t count = 0;
};

}  // namespace cria
