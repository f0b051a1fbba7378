#pragma once

#include <span>
#include <vector>

#include "engine/request/job.h"

namespace cria {

/// A running sequence, as a drafter sees it.
struct DraftRequest {
  const Job* job = nullptr;
  int choice = 0;
  int slot = 0;  ///< Identifies the sequence until `Drafter::forget`.
  std::span<const Token> output;

  int length = 0;                       ///< The tokens wanted.
  std::vector<Token>* draft = nullptr;  ///< Receives them, or fewer.

  [[nodiscard]] int known() const { return static_cast<int>(job->prompt.size() + output.size()); }

  /// The prompt, the output and the draft so far, as one.
  [[nodiscard]] Token at(size_t position) const {
    if (position < job->prompt.size()) return job->prompt[position];
    position -= job->prompt.size();
    return position < output.size() ? output[position] : (*draft)[position - output.size()];
  }
};

/// Guesses how sequences go on, for speculative decoding. A guess can only change the speed: the
/// model still chooses every token itself, and a draft is accepted for as long as the two agree.
class Drafter {
 public:
  virtual ~Drafter() = default;

  /// The time to guess one more token for all sequences, as a share of the model's own step.
  [[nodiscard]] virtual double pass_cost() const = 0;

  /// What a sequence of this length adds to that, by attention.
  [[nodiscard]] virtual double context_cost(int /*known*/) const { return 0; }

  /// The chance that each token of a draft would be accepted; 0 if there can be none. Cheap.
  virtual double confidence(const DraftRequest& request) = 0;

  /// Fills in the drafts. `confidence` has just been called for each of these requests.
  virtual void propose(std::span<const DraftRequest> requests) = 0;

  /// Reports on the last draft for this slot.
  virtual void verified(int /*slot*/, int /*drafted*/, int /*accepted*/) {}

  /// The sequence has left the slot.
  virtual void forget(int slot) = 0;
};

}  // namespace cria
