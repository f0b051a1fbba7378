#pragma once

#include <memory>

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
  SampledSequence(std::shared_ptr<Channel> channel, grammar::CompiledPtr compiled, int choice,
                  SequenceResources& resources);

  [[nodiscard]] int inputs() const override;
  [[nodiscard]] Demand demand() const override { return {inputs(), 1, 1 + draft_.size()}; }
  [[nodiscard]] int longest_draft() const override { return kMaxDraftTokens; }
  std::optional<DraftCandidate> draft_candidate() override;
  void append(int end, Step& step) override;
  void list_constraints(std::vector<Constraint*>& constraints) override {
    constraints.assign(1, constraint_.get());
  }
  [[nodiscard]] std::span<const Token> guesses() const override { return draft_.guesses; }
  [[nodiscard]] bool awaits_token() const override { return unread_ > 0; }
  void take_back_choosing() override;

 private:
  Outcome read_output(const SampleRow& row, const StepResult& result, int index) override;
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
