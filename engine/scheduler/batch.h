#pragma once

#include <algorithm>
#include <vector>

#include "engine/backend/step.h"
#include "engine/scheduler/sequence.h"

namespace cria {

/// A step, and the sequences that its rows belong to.
struct Batch {
  /// One sequence's rows, which are consecutive, as are their masks.
  struct Owner {
    SequencePtr sequence;
    int epoch;  ///< The sequence's when the rows were planned.
    int first_row;
    int end_row;
    int first_mask;  ///< `kNone` if they have none.

    [[nodiscard]] bool still_counts() const { return epoch == sequence->epoch(); }
  };

  /// How much of its prompt a sequence has once the step is done, if its job reports that.
  struct Progress {
    SequencePtr sequence;
    int tokens;
  };

  Step step;
  std::vector<Owner> owners;
  std::vector<Progress> progress;

  /// Adds the sequence's tokens up to position `end`. The pages that it lacks must be free.
  void add(const SequencePtr& sequence, int end) {
    const auto first_row = static_cast<int>(step.rows.size());
    const int first_mask = step.mask_count;
    const int prompt = sequence->prompt_length();
    if (sequence->job().reports_progress && sequence->cached().after_step < prompt &&
        sequence->choice() == 0) {
      // The last token of a prompt that is only scored never goes through the model.
      progress.push_back({sequence, end == sequence->inputs() ? prompt : std::min(end, prompt)});
    }
    sequence->append(end, step);
    const auto end_row = static_cast<int>(step.rows.size());
    if (end_row == first_row) return;
    owners.push_back({sequence, sequence->epoch(), first_row, end_row,
                      step.mask_count > first_mask ? first_mask : kNone});
  }
};

}  // namespace cria
