#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/decoding/draft_lengths.h"
#include "engine/decoding/drafter.h"
#include "engine/scheduler/sequence.h"

namespace cria {

/// Decides which sequences get a draft in a step, and how long.
class Speculation {
 public:
  /// `fixed_length` is as `EngineOptions::draft_tokens`; `device` is the model's.
  Speculation(std::unique_ptr<Drafter> drafter, int fixed_length, const BackendInfo& device);

  /// Gives running sequences their drafts, within `spare` tokens. Returns whether the step has to
  /// be read before the next is planned: it has drafts, or would have if a token were not in
  /// flight.
  bool draft(std::span<const SequencePtr> running, int spare);

  /// Learns from the sequence's draft, and drops it.
  void settle(Sequence& sequence, int accepted);

  /// For a sequence that is giving up its slot.
  void forget(const Sequence& sequence) { drafter_->forget(sequence.slot); }

 private:
  void choose_lengths(int sequences, int spare);

  std::unique_ptr<Drafter> drafter_;
  int fixed_length_;
  DraftCosts costs_;
  // One entry for each sequence that could have a draft in this step.
  std::vector<const Sequence*> sequences_;
  std::vector<DraftWish> wishes_;
  std::vector<DraftRequest> requests_;
};

}  // namespace cria
