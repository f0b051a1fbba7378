#include "engine/scheduler/batch.h"

#include <algorithm>
#include <utility>

#include "engine/base/errors.h"

namespace cria {

void Batch::append(const SequencePtr& owner, int positions, bool list_pages) {
  Sequence& sequence = *owner;
  const int end = sequence.cached + positions;
  if (sequence.has_branched()) return append_beams(owner, end);

  const Job& job = sequence.job;
  sequence.pages.grow(end);
  const int first_page = step.add_sequence(sequence.cached, positions, sequence.pages.pages());
  const int next_choice = sequence.prompt_length() + sequence.generated();
  const int first_bias = end >= next_choice ? add_biases(job) : 0;
  for (int next = sequence.cached + 1; next <= end; ++next) {
    step.tokens.push_back(sequence.input_at(next - 1));
    if (sequence.scores(next - 1)) {
      sequence.next_scored = next;
      owners.push_back(owner);
      step.add_row({.mode = SampleMode::score,
                    .target = job.prompt[next],
                    .logprobs = std::max(job.row.logprobs, 0),
                    .length = next});
    } else if (next >= next_choice && sequence.beams) {
      add_beam_row(owner, 0, first_page, first_bias);
    } else if (next >= next_choice) {
      SampleRow& row = add_choice(owner, next, first_page, first_bias);
      // Only the host can tell which of a draft's rows has the last word.
      if (sequence.draft.empty()) row.slot = sequence.slot;
      ++sequence.unread;
    }
  }
  sequence.cached = end;
  if (list_pages) sequence.list_pages();
  if (sequence.beams && end == sequence.prompt_length()) {
    sequence.beams->pages.start(std::move(sequence.pages), sequence.beams->search.beam_count());
  }
}

void Batch::append_beams(const SequencePtr& owner, int end) {
  Sequence& sequence = *owner;
  auto& [search, pages] = *sequence.beams;
  const int start = std::exchange(sequence.cached, end);
  pages.grow(start, end, step.copies);
  const bool chooses = end == sequence.inputs();
  const int first_bias = chooses ? add_biases(sequence.job) : 0;
  for (int beam = 0; beam < search.beam_count(); ++beam) {
    const int first_page = step.add_sequence(start, end - start, pages.of(beam));
    step.tokens.resize(step.tokens.size() + end - start);
    search.read_tokens(search.beams()[beam], start - sequence.prompt_length(),
                       std::span(step.tokens).last(end - start));
    if (chooses) add_beam_row(owner, beam, first_page, first_bias);
  }
}

int Batch::add_biases(const Job& job) {
  const auto first = static_cast<int>(step.biases.size());
  step.biases.insert(step.biases.end(), job.biases.begin(), job.biases.end());
  return first;
}

SampleRow& Batch::add_choice(const SequencePtr& owner, int position, int first_page,
                             int first_bias) {
  const Job& job = owner->job;
  owners.push_back(owner);
  SampleRow& row = step.add_row(job.row_at(position, owner->choice, first_page));
  row.first_bias = first_bias;
  if (job.grammar) row.mask = step.mask_count++;
  if (job.inspect || job.beams) step.overlaps = false;
  return row;
}

void Batch::add_beam_row(const SequencePtr& owner, int beam, int first_page, int first_bias) {
  BeamSearch& search = owner->beams->search;
  SampleRow& row =
      add_choice(owner, owner->prompt_length() + search.length(), first_page, first_bias);
  row.beam_sum = search.beams()[beam].sum;
  if (beam > 0) return;
  row.beam_rows = search.beam_count();
  row.first_candidate = step.candidate_count;
  row.candidate_count = owner->job.beams->candidates;
  step.candidate_count += row.candidate_count;
}

bool Batch::write_masks(int vocab_size) {
  const size_t words = mask_words(vocab_size);
  step.masks.resize(step.mask_count * words);
  bool failed = false;
  for (size_t index = 0; index < owners.size(); ++index) {
    Sequence& sequence = *owners[index];
    const SampleRow& row = step.rows[index];
    if (row.mask == kNone || sequence.finished) continue;
    // The first of a sequence's rows that have masks stands for them all.
    if (index > 0 && owners[index - 1] == owners[index] && step.rows[index - 1].mask != kNone)
      continue;
    const std::span masks = std::span(step.masks).subspan(row.mask * words);
    try {
      if (sequence.constraint) {
        sequence.constraint->write_masks(sequence.draft,
                                         masks.first((sequence.draft.size() + 1) * words));
      }
      for (int beam = 0; beam < row.beam_rows; ++beam) {
        sequence.beams->search.beams()[beam].constraint->write_masks(
            {}, masks.subspan(beam * words, words));
      }
    } catch (const std::exception&) {
      sequence.channel->fail(current_error());
      failed = true;
    }
  }
  return failed;
}

}  // namespace cria
