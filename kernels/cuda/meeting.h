#pragma once

namespace cria::cuda {

/// Counters by which some blocks of a launch share a last job; see meeting.cuh. They are zero
/// before the first use, and after each.
struct Meeting {
  unsigned started = 0;
  unsigned arrived = 0;  ///< In the low 16 bits. The high ones count those that stay.
  unsigned left = 0;
};

}  // namespace cria::cuda
