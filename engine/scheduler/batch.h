#pragma once

#include <vector>

#include "engine/backend/step.h"
#include "engine/scheduler/sequence.h"

namespace cria {

/// A step, and whose each of its rows is.
struct Batch {
  Step step;
  std::vector<SequencePtr> owners;

  /// Adds the sequence's next positions, with a row for each whose logits it needs. Their pages
  /// must be free.
  void append(const SequencePtr& owner, int positions, bool list_pages);

  /// Fills in the step's masks. They depend on the previous step's tokens, so this follows the
  /// update for that one. A request whose grammar throws is failed; returns whether any was.
  bool write_masks(int vocab_size);

 private:
  void append_beams(const SequencePtr& owner, int end);
  int add_biases(const Job& job);
  SampleRow& add_choice(const SequencePtr& owner, int position, int first_page, int first_bias);
  void add_beam_row(const SequencePtr& owner, int beam, int first_page, int first_bias);
};

}  // namespace cria
