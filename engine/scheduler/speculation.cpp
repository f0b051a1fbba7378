#include "engine/scheduler/speculation.h"

#include <algorithm>
#include <utility>

namespace cria {
namespace {

// An estimate: tens of microseconds, beside a step of a few milliseconds.
constexpr double kWaitCost = 0.03;
constexpr double kKeptEachStep = 0.97;

bool can_draft(const Sequence& sequence) {
  return !sequence.beams && !sequence.isolated && sequence.inputs() - sequence.cached == 1 &&
         sequence.generated() + 1 < sequence.job.max_tokens;
}

}  // namespace

Speculation::Speculation(std::unique_ptr<Drafter> drafter, int fixed_length,
                         const BackendInfo& device)
    : drafter_(std::move(drafter)),
      fixed_length_(fixed_length),
      costs_{device.token_cost, drafter_->pass_cost(), device.asynchronous ? kWaitCost : 0} {}

bool Speculation::draft(std::span<const SequencePtr> running, int spare) {
  sequences_.clear();
  wishes_.clear();
  requests_.clear();
  for (const SequencePtr& owner : running) {
    Sequence& sequence = *owner;
    if (!can_draft(sequence)) continue;
    sequence.acceptance.fade(kKeptEachStep);
    const DraftRequest request{&sequence.job,  sequence.choice, sequence.slot, sequence.output, 0,
                               &sequence.draft};
    const double confidence = drafter_->confidence(request);
    if (confidence == 0) continue;
    sequences_.push_back(&sequence);
    requests_.push_back(request);
    wishes_.push_back(
        {sequence.acceptance.estimate(confidence),
         std::min(kMaxDraftTokens, sequence.job.max_tokens - sequence.generated() - 1)});
  }
  choose_lengths(static_cast<int>(running.size()), spare);

  bool wanted = false;
  for (size_t i = 0; i < requests_.size(); ++i) {
    wanted |= wishes_[i].length > 0;
    if (sequences_[i]->unread == 0) requests_[i].length = wishes_[i].length;
  }
  std::erase_if(requests_, [](const DraftRequest& request) { return request.length == 0; });
  if (!requests_.empty()) drafter_->propose(requests_);
  return wanted;
}

void Speculation::choose_lengths(int sequences, int spare) {
  if (fixed_length_ == 0) return choose_draft_lengths(wishes_, sequences, spare, costs_);
  for (DraftWish& wish : wishes_) {
    wish.length = std::min({fixed_length_, wish.most, spare});
    spare -= wish.length;
  }
}

void Speculation::settle(Sequence& sequence, int accepted) {
  const auto drafted = static_cast<int>(sequence.draft.size());
  sequence.acceptance.record(drafted, accepted);
  drafter_->verified(sequence.slot, drafted, accepted);
  sequence.draft.clear();
}

}  // namespace cria
