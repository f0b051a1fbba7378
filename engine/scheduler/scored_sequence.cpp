#include "engine/scheduler/scored_sequence.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "tokenizer/stream_decoder.h"

namespace cria {
namespace {

/// All its tokens are known from the start, so it runs as a prompt does, with a row for each token
/// of the continuation. Its choice is written once they have all been read.
class ScoredSequence final : public Sequence {
 public:
  ScoredSequence(std::shared_ptr<Channel> channel, int choice, SequenceResources& resources)
      : Sequence(std::move(channel), nullptr, choice, resources) {
    output_ = job_.continuations[choice];
    unscored_ = {unscored_.empty() ? prompt_length() - 1 : 0, known() - 1};
  }

  /// Nothing follows the last token, so the model never takes it.
  [[nodiscard]] int inputs() const override { return known() - 1; }

  void append(int end, Step& step) override {
    const int start = std::max(cached_.after_step, prompt_length() - 1);
    open_span(end, step);
    for (int position = start; position < end; ++position) add_known_token(position, step);
  }

 private:
  Outcome read_output(const SampleRow& row, const StepResult& result, int index) override {
    const Sampled& scored = result.sampled[index];
    if (scored.token < 0) return recover(row, scored.token);
    whole_.logprobs.push_back(scored.logprob);
    if (job_.row.logprobs > 0)
      whole_.top_logprobs.push_back(job_.likeliest(top_logprobs_from(result, index)));
    if (whole_.logprobs.size() < output_.size()) return Outcome::nothing;

    whole_.tokens = output_;
    whole_.score =
        static_cast<float>(std::accumulate(whole_.logprobs.begin(), whole_.logprobs.end(), 0.0));
    tokenizer::StreamDecoder decoder(resources_.context.tokenizer);
    decoder.set_drops_leading_space(false);
    decoder.set_skips_special_tokens(job_.skips_special_tokens);
    for (const Token token : output_) decoder.push(token, whole_.text);
    decoder.finish(whole_.text);
    retire();
    channel_->push(whole_);
    return Outcome::nothing;
  }

  void write_end(FinishReason reason) override {
    channel_->push({.index = choice_, .finish_reason = reason});
  }

  Delta whole_{.index = choice_, .finish_reason = FinishReason::stop};
};

}  // namespace

SequencePtr make_scored_sequence(std::shared_ptr<Channel> channel, int choice,
                                 SequenceResources& resources) {
  return std::make_shared<ScoredSequence>(std::move(channel), choice, resources);
}

}  // namespace cria
