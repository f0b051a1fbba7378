#pragma once

// A step's choice of experts, which is made and used on the device alone.

#include <cstdint>

#include "kernels/cuda/norm.h"
#include "kernels/cuda/queue.h"
#include "kernels/routing.h"

namespace cria::cuda {

/// The most places in a run, which is what one block of a matmul takes.
inline constexpr int kRunPlaces = 64;
/// The expert of a token that only pads a batch to a CUDA graph's size.
inline constexpr int32_t kNoExpert = -1;

struct Routing {
  RoutingRule rule;
  int tokens = 0;
  ExpertChoice* choices = nullptr;  ///< [tokens][chosen], the highest logit first
  int32_t* place_tokens = nullptr;  ///< [places]
  ExpertRun* runs = nullptr;        ///< [most_runs]; those that the step does not need are empty
  int32_t* counts = nullptr;        ///< [experts] the tokens that chose each
  unsigned* arrivals = nullptr;     ///< Zero before the first use, and after each.

  [[nodiscard]] CRIA_HOST_DEVICE int places() const { return tokens * rule.chosen; }

  /// Whatever the tokens choose, so that a graph's grids can be fixed.
  [[nodiscard]] CRIA_HOST_DEVICE int most_runs() const {
    const int busy_experts = places() < rule.experts ? places() : rule.experts;
    return busy_experts + (tokens > kRunPlaces ? places() / kRunPlaces : 0);
  }
};

struct RouteArguments {
  const float* logits = nullptr;           ///< [tokens][experts]
  const float* expert_gains = nullptr;     ///< [experts] multiply the weights; or null
  const int32_t* cache_indices = nullptr;  ///< [tokens] negative for padding
  NormInput norm;                          ///< An RMS norm, with nothing pending.
  int width = 0;
  Dtype dtype = Dtype::bf16;
  Bits16* normalised = nullptr;  ///< [tokens][width]
};

/// Fills `routing`. It also normalises the tokens for the experts, which saves a launch.
void route(const Queue& queue, const RouteArguments& arguments, const Routing& routing);

/// `gather_columns` for experts: out[place][i] = x[row][orders[expert][i]]. The
/// row is the place's token if `by_token`, and else the place.
void gather_places(const Queue& queue, const Routing& routing, const Bits16* x, bool by_token,
                   const int32_t* orders, int inputs, int columns, Bits16* out);

struct ExpertOutputs {
  const float* sums = nullptr;  ///< [splits][places][width]
  int splits = 1;
  int width = 0;
};

/// Sums each token's outputs, by their weights and in the order of its choices. The result is added
/// to `out`, [tokens][width], or else replaces it.
void mix_experts(const Queue& queue, const Routing& routing, const ExpertOutputs& outputs,
                 bool adds, float* out);

}  // namespace cria::cuda
