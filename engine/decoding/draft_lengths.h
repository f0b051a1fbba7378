#pragma once

// How much to draft. Costs are modelled rather than timed, so that a run can be repeated.

#include <span>

#include "engine/backend/backend.h"

namespace cria {

/// The share of drafted tokens that are accepted, with recent ones counting most.
class AcceptanceRate {
 public:
  /// Each token's weight falls by `memory` with every later one.
  explicit AcceptanceRate(double memory) : memory_(memory) {}

  /// Guesses after the first wrong one were never checked, so they do not count.
  void record(int drafted, int accepted) {
    for (int i = 0; i < drafted && i <= accepted; ++i) {
      fade(memory_);
      hits_ += i < accepted ? 1 : 0;
      trials_ += 1;
    }
  }

  /// Moves the estimate towards the prior. Otherwise a run of misses would end drafting for good.
  void fade(double kept) {
    hits_ *= kept;
    trials_ *= kept;
  }

  [[nodiscard]] double estimate(double prior) const {
    constexpr double kPriorTrials = 3;
    return (hits_ + kPriorTrials * prior) / (trials_ + kPriorTrials);
  }

 private:
  double memory_;
  double hits_ = 0;
  double trials_ = 0;
};

/// In units of the time that the model takes to read its weights.
struct DraftCosts {
  double token = 0;  ///< One more token in the model's step.
  double pass = 0;   ///< One step of the drafter. Each token in it costs `token` times this.
  double wait = 0;   ///< A device's idle time in a step that cannot overlap.
};

/// A sequence's attention in one step, in the same units.
struct AttentionCost {
  double read = 0;   ///< Of its cache, once.
  double token = 0;  ///< For each of its tokens.

  [[nodiscard]] double of_one_token() const { return read + token; }
};

AttentionCost context_cost_at(std::span<const ContextCost> costs, int length);

/// One sequence's part in `choose_draft_lengths`.
struct DraftWish {
  double acceptance = 0;  ///< The chance for each guess, given that those before it were right.
  int most = 0;
  double context_cost = 0;  ///< What its length adds to each guess, in the model and the drafter.
  int length = 0;           ///< Set by `choose_draft_lengths`.
};

/// Lengthens the drafts, by `spare` tokens in all at most, while that raises the expected tokens a
/// second of a step that already has `sequences`, whose attention costs `context_cost`.
void choose_draft_lengths(std::span<DraftWish> wishes, int sequences, double context_cost,
                          int spare, const DraftCosts& costs);

}  // namespace cria
