#pragma once

#include <memory>

#include "engine/decoding/constraint.h"
#include "engine/output/choice_writer.h"
#include "engine/scheduler/sequence.h"

namespace cria {

/// One choice of a request, whose tokens the sampler picks one after another. It runs ahead of the
/// output that the host has read in one of two ways, never both at once:
///
/// - Overlap. The next step is planned while a token is unread, and takes it from the slot.
/// - A draft. The step takes guesses too, and is read before the next is planned.
class SampledSequence final : public Sequence {
 public:
  SampledSequence(std::shared_ptr<Channel> channel, int choice, SequenceResources& resources);

  void constrain() override { constraint_ = std::make_unique<Constraint>(job_); }
  [[nodiscard]] int inputs() const override;
  [[nodiscard]] Demand demand() const override { return {inputs(), 1, 1 + draft_.size()}; }
  [[nodiscard]] int missing_pages(int tokens) const override { return pages_.missing(tokens); }
  [[nodiscard]] int longest_draft() const override { return kMaxDraftTokens; }
  std::optional<DraftCandidate> draft_candidate() override;
  void append(int end, Step& step) override;
  void write_masks(std::span<uint32_t> masks, size_t words) override;

 private:
  Outcome read_sampled(const SampleRow& row, const StepResult& result, int index) override;
  void write_end(FinishReason reason) override;
  void release() override;

  [[nodiscard]] int generated() const { return static_cast<int>(output_.size()) + unread_; }
  [[nodiscard]] Token input_at(int position) const;
  Outcome read_failure(const SampleRow& row, Token code);
  void end_draft();

  int unread_ = 0;  // rows in flight that choose a token, in the present epoch
  Draft draft_;
  AcceptanceRate acceptance_{/*memory=*/0.85};
  std::unique_ptr<Constraint> constraint_;
  ChoiceWriter writer_;
};

}  // namespace cria
