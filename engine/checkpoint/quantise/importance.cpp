// Sums are in double, which holds the product of two floats exactly. So it makes no difference
// whether a compiler fuses the multiplication with the addition.

#include "engine/checkpoint/quantise/importance.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace cria {
namespace {

/// A row's start tells its size well enough, and saves reading the matrix twice.
constexpr int kSampledColumns = 256;
/// Added to every column's importance, since the guess can be wrong.
constexpr double kLeastImportance = 0.25;

void add_row_energies(const Tensor& matrix, std::vector<float>& energies) {
  if (matrix.empty()) return;
  const Tensor rows = row_major(matrix);
  for (int row = 0; row < rows.rows; ++row) {
    Tensor start = some_rows(rows, row, 1);
    start.columns = std::min(start.columns, kSampledColumns);
    double sum = 0;
    for (const double weight : to_floats({&start})) sum += weight * weight;
    energies[row] += static_cast<float>(sum / start.columns);
  }
}

}  // namespace

std::vector<float> Importance::energies_after(int blocks) {
  const std::scoped_lock lock(mutex_);
  while (std::ssize(energies_) < blocks) {
    const Tensor& output = outputs_.at(energies_.size());
    std::vector<float> sums =
        energies_.empty() ? std::vector<float>(output.rows) : energies_.back();
    add_row_energies(output, sums);
    energies_.push_back(std::move(sums));
  }
  return energies_[blocks - 1];
}

std::vector<float> Importance::of_columns(int blocks, const Tensor& gain) {
  // An input's size is taken to be its gain times its channel's energy.
  std::vector<float> values = to_floats({&gain});
  if (blocks > 0) {
    std::ranges::transform(values, energies_after(blocks), values.begin(), std::multiplies());
  }
  double total = 0;
  for (const double size : values) total += size * size;
  const double mean = total / static_cast<double>(values.size());
  for (float& value : values) {
    const double size = value;
    value = std::isnormal(mean) ? static_cast<float>(size * size / mean + kLeastImportance) : 1;
  }
  return values;
}

}  // namespace cria
