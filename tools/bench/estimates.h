#pragma once

// Statistics for timings, in which a busy machine leaves a few values far from the rest.

#include <vector>

namespace cria::bench {

double median(std::vector<double> values);

struct Estimate {
  double value = 0;
  double margin = 0;  ///< Either way, at 95% confidence.
};

/// The mean of the middle three fifths of two or more independent values.
Estimate trimmed_mean(std::vector<double> values);

}  // namespace cria::bench
