#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "engine/model/quantised.h"
#include "kernels/dtype.h"

namespace cria {

class OpenFile;

/// A matrix, or a vector as one row, in the type that the checkpoint stores. An absent one is
/// empty.
struct Tensor {
  std::shared_ptr<const std::byte> data;  ///< Its memory, unless it is in a file.
  Dtype dtype = Dtype::f32;
  int rows = 0;
  int columns = 0;
  /// 0 if it is row-major. Otherwise element (row, column) is at column * column_stride + row.
  int column_stride = 0;
  std::shared_ptr<const OpenFile> file;
  /// In place of both, for parts of another tensor: fills `out` with the bytes from `start` on.
  std::function<void(size_t start, std::span<std::byte> out)> reader;
  size_t offset = 0;  ///< Of its first byte, in any of those.
  /// If it is set, only `rows` and `columns` apply, and of the functions below only the views.
  std::shared_ptr<const Quantised> quantised;
  /// If it is not 0, each run of this many rows (of a vector, elements) is stored with its two
  /// halves interleaved. `read` undoes that, and there can be no views.
  int interleaved_run = 0;
  // Only for a vector: `to_floats` gives multiplier * (element + addend).
  float addend = 0;
  float multiplier = 1;

  [[nodiscard]] size_t size() const { return static_cast<size_t>(rows) * columns; }
  [[nodiscard]] bool empty() const { return size() == 0; }
  /// What a back end's copy takes: it stays quantised, or becomes 16-bit.
  [[nodiscard]] size_t loaded_bytes() const {
    return quantised ? rows * quantised->format.row_bytes(columns) : size() * sizeof(Bits16);
  }

  /// Fills `out` with the bytes from the `first` stored element on. Throws `Error`.
  void read(size_t first, std::span<std::byte> out) const;
};

/// Where item `index` is stored, if the halves of each `run` are interleaved.
constexpr size_t interleaved_place(size_t index, size_t run) {
  const size_t within = index % run;
  return index - within + (within < run / 2 ? 2 * within : 2 * (within - run / 2) + 1);
}

/// The type that safetensors and GGUF both call "F32", "F16" or "BF16".
std::optional<Dtype> float_type_named(std::string_view name);

Tensor matrix_of(std::vector<float> values, int rows, int columns);
Tensor vector_of(std::vector<float> values);
Tensor filled_vector(int size, float value);

// Views, which read nothing.

Tensor slice(const Tensor& vector, int first, int count);
/// `count` rows from `first` on, of a row-major or quantised matrix.
Tensor some_rows(const Tensor& matrix, int first, int count);
/// Of a row-major or quantised matrix. The latter is then good only for `columns_as_rows`.
Tensor transposed(const Tensor& matrix);
/// `count` columns from `first` on, of a row-major or `transposed` matrix.
Tensor columns_as_rows(const Tensor& matrix, int first, int count);

/// The tensor itself if it is row-major, as `convert` and `to_floats` need, and else such a copy.
Tensor row_major(const Tensor& tensor);

/// Fills `out` with the elements from `first` on, as the 16-bit `dtype`.
void convert(const Tensor& tensor, size_t first, Dtype dtype, std::span<Bits16> out);

/// For row-major tensors of one shape.
bool same_contents(const Tensor& a, const Tensor& b);

/// The parts, one after another.
std::vector<float> to_floats(std::initializer_list<const Tensor*> parts);

/// Whether no finite element is beyond f16's range.
bool fits_f16(const Tensor& tensor);

}  // namespace cria
