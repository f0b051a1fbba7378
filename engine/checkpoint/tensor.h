#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "kernels/dtype.h"

namespace cria {

/// A row-major matrix, or a vector as one row, in the type that the checkpoint stores.
struct Tensor {
  /// Keeps the file's mapping alive. Not necessarily aligned.
  std::shared_ptr<const std::byte> data;
  Dtype dtype = Dtype::f32;
  int rows = 0;
  int columns = 0;

  [[nodiscard]] size_t size() const { return static_cast<size_t>(rows) * columns; }
};

/// Fills `out` with the elements from `first` on, as the 16-bit `dtype`.
void convert(const Tensor& tensor, size_t first, Dtype dtype, std::span<Bits16> out);

std::vector<float> to_floats(const Tensor& tensor);

/// Whether no finite element is beyond f16's range.
bool fits_f16(const Tensor& tensor);

}  // namespace cria
