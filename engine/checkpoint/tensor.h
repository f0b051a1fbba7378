#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <vector>

#include "kernels/dtype.h"

namespace cria {

/// A matrix, or a vector as one row, in the type that the checkpoint stores. An absent one is
/// empty.
struct Tensor {
  /// Keeps the file's mapping alive. Not necessarily aligned.
  std::shared_ptr<const std::byte> data;
  Dtype dtype = Dtype::f32;
  int rows = 0;
  int columns = 0;
  /// 0 if it is row-major. Otherwise element (row, column) is at column * column_stride + row.
  int column_stride = 0;

  [[nodiscard]] size_t size() const { return static_cast<size_t>(rows) * columns; }
  [[nodiscard]] bool empty() const { return size() == 0; }
};

/// Views, of a row-major tensor: `count` columns from `first` on as rows, and part of a vector.
Tensor columns_as_rows(const Tensor& matrix, int first, int count);
Tensor slice(const Tensor& vector, int first, int count);

/// The tensor itself if it is row-major, as `convert` and `to_floats` need, and else such a copy.
Tensor row_major(const Tensor& tensor);

/// Fills `out` with the elements from `first` on, as the 16-bit `dtype`.
void convert(const Tensor& tensor, size_t first, Dtype dtype, std::span<Bits16> out);

/// The parts, one after another.
std::vector<float> to_floats(std::initializer_list<const Tensor*> parts);

/// Whether no finite element is beyond f16's range.
bool fits_f16(const Tensor& tensor);

}  // namespace cria
