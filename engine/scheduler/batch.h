#pragma once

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

  Step step;
  std::vector<Owner> owners;

  /// Adds the sequence's tokens up to position `end`. The pages that it lacks must be free.
  void add(const SequencePtr& sequence, int end) {
    const auto first_row = static_cast<int>(step.rows.size());
    const int first_mask = step.mask_count;
    sequence->append(end, step);
    const auto end_row = static_cast<int>(step.rows.size());
    if (end_row == first_row) return;
    owners.push_back({sequence, sequence->epoch(), first_row, end_row,
                      step.mask_count > first_mask ? first_mask : kNone});
  }
};

}  // namespace cria
