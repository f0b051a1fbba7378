#include "tools/bench/estimates.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace cria::bench {
namespace {

/// The 97.5th percentile of Student's t. Beyond the table, a series that is good to 0.3%.
double student_t(size_t degrees) {
  constexpr std::array kFirst = {12.706, 4.303, 3.182, 2.776};
  if (degrees <= kFirst.size()) return kFirst[degrees - 1];
  const double inverse = 1 / static_cast<double>(degrees);
  return 1.960 + inverse * (2.372 + inverse * (2.823 + inverse * 2.556));
}

}  // namespace

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

// The interval is Tukey and McLaughlin's: from the spread of all the values, with the trimmed ones
// moved to the nearest that was kept.
Estimate trimmed_mean(std::vector<double> values) {
  std::ranges::sort(values);
  const size_t cut = values.size() / 5;
  const size_t kept = values.size() - 2 * cut;
  const auto first = values.begin() + cut;
  const auto end = first + kept;
  std::fill(values.begin(), first, *first);
  std::fill(end, values.end(), *(end - 1));

  const double centre = std::reduce(values.begin(), values.end()) / values.size();
  double squares = 0;
  for (const double value : values) squares += (value - centre) * (value - centre);
  return {std::reduce(first, end) / kept,
          student_t(kept - 1) * std::sqrt(squares / (kept * (kept - 1)))};
}

}  // namespace cria::bench
