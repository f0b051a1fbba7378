#pragma once

#include <memory>
#include <vector>

#include "engine/backend/backend.h"
#include "engine/decoding/draft_lengths.h"
#include "engine/decoding/drafter.h"

namespace cria {

/// A sequence that could have a draft in the step being planned.
struct DraftCandidate {
  DraftRequest request;        ///< With no length yet.
  AcceptanceRate* acceptance;  ///< Of its own earlier drafts.
  int most;                    ///< The longest draft that it can use.
  bool has_unread_token;       ///< If so, no draft can be made until the host has read it.
};

/// Decides which sequences get a draft in a step, and how long.
class Speculation {
 public:
  struct Drafts {
    int tokens = 0;  ///< In all the drafts made.
    /// Whether any would pay, even if an unread token prevented it. The step must then be read
    /// before the next is planned.
    bool wanted = false;
  };

  /// `fixed_length` is as `EngineOptions::draft_tokens`. `device` runs the main model.
  Speculation(std::unique_ptr<Drafter> drafter, int fixed_length, const BackendInfo& device);

  [[nodiscard]] Drafter& drafter() { return *drafter_; }

  void consider(const DraftCandidate& candidate);

  /// Gives drafts, of `spare` tokens in all at most, to the candidates considered since the last
  /// call. `sequences` are running, candidates or not.
  Drafts make_drafts(int sequences, int spare);

 private:
  void choose_lengths(int sequences, int spare);

  std::unique_ptr<Drafter> drafter_;
  int fixed_length_;
  DraftCosts costs_;
  std::vector<ContextCost> context_costs_;
  double context_cost_ = 0;  // of the sequences considered, without drafts
  std::vector<DraftCandidate> candidates_;
  std::vector<DraftWish> wishes_;  // one for each candidate
  std::vector<DraftRequest> requests_;
};

}  // namespace cria
