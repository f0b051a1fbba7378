#include "engine/scheduler/beam_sequence.h"

#include <algorithm>
#include <utility>

#include "engine/cache/beam_pages.h"
#include "engine/decoding/beam_search.h"

namespace cria {
namespace {

/// It runs its prompt once, in `pages_`. It then branches: the pages pass to `beam_pages_`, and all
/// beams advance together. Preemption undoes the branching. The host picks the beams that go on,
/// so a step with its rows never overlaps the next.
class BeamSequence final : public Sequence {
 public:
  BeamSequence(std::shared_ptr<Channel> channel, grammar::CompiledPtr compiled,
               SequenceResources& resources)
      : Sequence(std::move(channel), std::move(compiled), 0, resources),
        search_(job_, resources.context, compiled_.get()) {}

  [[nodiscard]] int inputs() const override {
    // A search of no tokens only scores its prompt, and needs no logits after the last of it.
    return prompt_length() + search_.length() - (job_.max_tokens == 0 ? 1 : 0);
  }

  [[nodiscard]] Demand demand() const override {
    if (has_branched()) return {inputs(), search_.beam_count(), job_.width()};
    // Beams copy the prompt's last page before a step runs, so an earlier step has to fill it.
    return {std::min(inputs(), prompt_length()), 1, job_.width()};
  }

  [[nodiscard]] int missing_pages(int tokens) const override {
    const Capacity& capacity = resources_.context.capacity;
    if (has_branched()) return beam_pages_.missing(cached_.after_step, tokens, capacity.groups());
    if (tokens <= prompt_length()) return pages_.missing(tokens);
    const int unshared = ceil_div(tokens, kPageTokens) - prompt_length() / kPageTokens;
    return pages_.missing(tokens) +
           (search_.beam_count() - 1) * static_cast<int>(capacity.most_held(unshared));
  }

  void append(int end, Step& step) override {
    has_branched() ? append_beams(end, step) : append_prompt(end, step);
  }

  void list_constraints(std::vector<Constraint*>& constraints) override {
    constraints.clear();
    for (BeamSearch::Beam& beam : search_.beams()) constraints.push_back(&*beam.constraint);
  }

 private:
  [[nodiscard]] bool has_branched() const { return !beam_pages_.empty(); }

  void append_prompt(int end, Step& step) {
    const int first_page = open_span(end, step);
    if (end < prompt_length()) return;
    step.tokens.push_back(job_.prompt.back());
    search_.length() == 0 ? add_beam_row(0, first_page, add_biases(step), step) : branch();
  }

  void branch() {
    beam_pages_.start(pages_, search_.beam_count());
    pages_.clear();
  }

  void append_beams(int end, Step& step) {
    const int start = std::exchange(cached_.after_step, end);
    beam_pages_.grow(start, end, step.copies);
    const bool chooses = end == inputs();
    const int first_bias = chooses ? add_biases(step) : 0;
    for (int beam = 0; beam < search_.beam_count(); ++beam) {
      const int first_page = beam_pages_.of(beam).add_span(step, start, end - start);
      step.tokens.resize(step.tokens.size() + end - start);
      search_.read_tokens(search_.beams()[beam], start - prompt_length(),
                          std::span(step.tokens).last(end - start));
      if (chooses) add_beam_row(beam, first_page, first_bias, step);
    }
  }

  void add_beam_row(int beam, int first_page, int first_bias, Step& step) {
    SampleRow& row = add_sampling_row(inputs(), first_page, first_bias, step);
    row.beam_sum = search_.beams()[beam].sum;
    if (beam > 0) return;
    row.beam_rows = search_.beam_count();
    row.first_candidate = step.candidate_count;
    row.candidate_count = job_.beams->candidates;
    step.candidate_count += row.candidate_count;
    step.overlaps = false;
  }

  /// Reads all the beams' rows with the first.
  Outcome read_output(const SampleRow& row, const StepResult& result, int index) override {
    drop_rows_in_flight();
    const std::span sampled = std::span(result.sampled).subspan(index, row.beam_rows);
    const Token code = std::ranges::min(sampled, {}, &Sampled::token).token;
    if (code < 0) return recover(row, code);

    if (!has_branched()) branch();
    resources_.totals.generated_tokens += search_.beam_count();
    beam_pages_.branch(search_.advance(
        std::span(result.candidates).subspan(row.first_candidate, row.candidate_count),
        top_logprobs_from(result, index)));
    return search_.beam_count() > 0 ? Outcome::nothing : write_choices();
  }

  Outcome write_choices() {
    const std::vector<std::vector<Delta>> choices = search_.choices();
    if (choices.empty()) return fail_at(cached_.after_step, kNothingAllowed);
    retire();
    channel_->keep_choices(static_cast<int>(choices.size()));
    for (const std::vector<Delta>& deltas : choices) {
      for (const Delta& delta : deltas) channel_->push(delta);
    }
    return Outcome::nothing;
  }

  /// A search has nothing to show before its end, so all of its choices end empty.
  void write_end(FinishReason reason) override { channel_->end_choices(0, reason); }

  void release() override {
    Sequence::release();
    beam_pages_.clear();
  }

  void slide_windows() override {
    has_branched() ? beam_pages_.slide(cached_.before_step, prompt_length())
                   : Sequence::slide_windows();
  }

  void remove_from_prefix_cache() override {
    Sequence::remove_from_prefix_cache();
    beam_pages_.remove_from_prefix_cache();
  }

  BeamSearch search_;
  BeamPages beam_pages_;
};

}  // namespace

SequencePtr make_beam_sequence(std::shared_ptr<Channel> channel, grammar::CompiledPtr compiled,
                               SequenceResources& resources) {
  return std::make_shared<BeamSequence>(std::move(channel), std::move(compiled), resources);
}

}  // namespace cria
