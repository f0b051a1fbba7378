#pragma once

#include <mutex>
#include <utility>
#include <vector>

#include "engine/model/tensor.h"

namespace cria {

/// Guesses, from the weights alone, which columns of a matrix meet large inputs, so that rounding
/// can spare them. A few channels of the residual stream are far larger than the rest. They are the
/// ones for which the earlier blocks' output matrices have large rows.
class Importance {
 public:
  /// The matrices through which the blocks add to the residual stream, in order. A block that adds
  /// nothing has one with no columns.
  explicit Importance(std::vector<Tensor> outputs) : outputs_(std::move(outputs)) {}

  /// For the matrices that read the stream through `gain`, after that many `blocks`. The values
  /// are above 0, and their mean is near 1. Any thread may call it.
  std::vector<float> of_columns(int blocks, const Tensor& gain);

 private:
  std::vector<float> energies_after(int blocks);

  std::vector<Tensor> outputs_;
  std::mutex mutex_;
  /// For each block so far, each channel's sum of squares in that block and those before it.
  std::vector<std::vector<float>> energies_;
};

}  // namespace cria
