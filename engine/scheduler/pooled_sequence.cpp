#include "engine/scheduler/pooled_sequence.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace cria {
namespace {

/// Runs its text as a prompt does, with one row at the end for its vector. All that it has pooled
/// so far is in its pages (see kernels/pooling.h), so it is shared, preempted and resumed with
/// them.
class PooledSequence final : public Sequence {
 public:
  PooledSequence(std::shared_ptr<Channel> channel, int choice, SequenceResources& resources)
      : Sequence(std::move(channel), nullptr, choice, resources) {
    output_ = job_.continuations[choice];
  }

  [[nodiscard]] int inputs() const override { return known(); }

  void append(int end, Step& step) override {
    const int start = cached_.after_step;
    const int first_page = open_span(end, step);
    const int first_token = static_cast<int>(step.tokens.size()) - start;  // that of position 0
    step.tokens.insert(step.tokens.end(), output_.begin() + start, output_.begin() + end);

    const PoolingOptions& pooling = *job_.pooling;
    const int first = pooling.mean_from.value_or(known() - 1);
    for (int position = std::max(start, first); position < end;) {
      const int stop = std::min(end, round_up(position + 1, kPageTokens));
      step.pieces.push_back({.first_token = first_token + position,
                             .token_count = stop - position,
                             .page = pages_.pages()[position / kPageTokens],
                             .continues = position > first && position % kPageTokens != 0});
      position = stop;
    }
    if (end < known()) return;
    step.add_row({.length = end});
    step.texts.push_back({.first_page = first_page + first / kPageTokens,
                          .page_count = ceil_div(end, kPageTokens) - first / kPageTokens,
                          .token_count = end - first,
                          .dimensions = pooling.dimensions,
                          .normalize = pooling.normalize});
  }

 private:
  void count_prompt(int reused) override {
    channel_->embeddings.prompt_tokens += known();
    channel_->embeddings.cached_tokens += reused;
    resources_.totals.prompt_tokens += known();
    resources_.totals.cached_tokens += reused;
  }

  Outcome read_output(const SampleRow& row, const StepResult& result, int index) override {
    const auto values = std::span(result.embeddings)
                            .subspan(static_cast<size_t>(index) * result.embedding_stride,
                                     job_.pooling->dimensions);
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
      return recover(row, kNotANumber);
    }
    std::vector<std::vector<float>>& vectors = channel_->embeddings.vectors;
    vectors.resize(job_.choices);
    vectors[choice_].assign(values.begin(), values.end());
    finish(FinishReason::stop);
    return Outcome::nothing;
  }

  Outcome fail_at(int /*position*/, Token /*code*/) override {
    fail({ErrorCode::numerical, fmt::format("the embedding of input[{}] is NaN or infinite{}",
                                            choice_, resources_.context.overflow_advice)});
    return Outcome::failed;
  }

  void write_end(FinishReason reason) override {
    channel_->push({.index = choice_, .finish_reason = reason});
  }
};

}  // namespace

SequencePtr make_pooled_sequence(std::shared_ptr<Channel> channel, int choice,
                                 SequenceResources& resources) {
  return std::make_shared<PooledSequence>(std::move(channel), choice, resources);
}

}  // namespace cria
