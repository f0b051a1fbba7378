#include "engine/scheduler/warming_sequence.h"

#include <utility>

namespace cria {
namespace {

/// A row after the last token tells it when the prompt is done, and whether that met NaN.
class WarmingSequence final : public Sequence {
 public:
  WarmingSequence(std::shared_ptr<Channel> channel, SequenceResources& resources)
      : Sequence(std::move(channel), nullptr, 0, resources) {}

  [[nodiscard]] int inputs() const override { return prompt_length(); }

  void append(int end, Step& step) override {
    open_span(end, step);
    if (end < prompt_length()) return;
    step.tokens.push_back(job_.prompt.back());
    step.add_row(
        {.mode = SampleMode::score, .target = job_.prompt.back(), .logprobs = 0, .length = end});
  }

 private:
  Outcome read_output(const SampleRow& row, const StepResult& result, int index) override {
    if (const Token code = result.sampled[index].token; code < 0) return recover(row, code);
    finish(FinishReason::length);
    return Outcome::nothing;
  }

  void write_end(FinishReason reason) override { channel_->end_choices(0, reason); }
};

}  // namespace

SequencePtr make_warming_sequence(std::shared_ptr<Channel> channel, SequenceResources& resources) {
  return std::make_shared<WarmingSequence>(std::move(channel), resources);
}

}  // namespace cria
