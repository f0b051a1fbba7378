#include "engine/decoding/speculation.h"

#include <algorithm>
#include <utility>

namespace cria {
namespace {

// `DraftCosts::wait` on a GPU. An estimate: tens of microseconds, in a step of a few milliseconds.
constexpr double kWaitCost = 0.03;
// The weight that a sequence's record of accepted tokens keeps from one step to the next.
constexpr double kSequenceRecordKept = 0.97;

}  // namespace

Speculation::Speculation(std::unique_ptr<Drafter> drafter, int fixed_length,
                         const BackendInfo& device)
    : drafter_(std::move(drafter)),
      fixed_length_(fixed_length),
      costs_{device.token_cost, drafter_->pass_cost(), device.asynchronous ? kWaitCost : 0},
      context_costs_(device.context_costs) {}

void Speculation::consider(const DraftCandidate& candidate) {
  candidate.acceptance->fade(kSequenceRecordKept);
  const int known = candidate.request.known();
  const AttentionCost attention = context_cost_at(context_costs_, known);
  context_cost_ += attention.of_one_token();
  const double confidence = drafter_->confidence(candidate.request);
  if (confidence == 0) return;
  candidates_.push_back(candidate);
  wishes_.push_back({candidate.acceptance->estimate(confidence), candidate.most,
                     attention.token + drafter_->context_cost(known)});
}

Speculation::Drafts Speculation::make_drafts(int sequences, int spare) {
  choose_lengths(sequences, spare);
  Drafts drafts;
  requests_.clear();
  for (size_t i = 0; i < candidates_.size(); ++i) {
    drafts.wanted |= wishes_[i].length > 0;
    if (wishes_[i].length == 0 || candidates_[i].has_unread_token) continue;
    requests_.emplace_back(candidates_[i].request).length = wishes_[i].length;
  }
  candidates_.clear();
  wishes_.clear();
  context_cost_ = 0;

  if (!requests_.empty()) drafter_->propose(requests_);
  for (const DraftRequest& request : requests_) {
    drafts.tokens += static_cast<int>(request.draft->size());
  }
  return drafts;
}

void Speculation::choose_lengths(int sequences, int spare) {
  if (fixed_length_ == 0)
    return choose_draft_lengths(wishes_, sequences, context_cost_, spare, costs_);
  for (DraftWish& wish : wishes_) {
    wish.length = std::min({fixed_length_, wish.most, spare});
    spare -= wish.length;
  }
}

}  // namespace cria
