#include "engine/model/tensor.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "engine/base/open_file.h"

namespace cria {
namespace {

// What is read at a time for a pass over a tensor, so that it stays in the L2 cache.
constexpr size_t kPieceBytes = size_t{128} << 10;

template <class Stored, class Widen, class Visit>
void visit_as(const Tensor& tensor, size_t first, size_t count, Widen widen_one, Visit visit) {
  std::vector<Stored> piece;
  for (size_t done = 0; done < count; done += piece.size()) {
    piece.resize(std::min(kPieceBytes / sizeof(Stored), count - done));
    tensor.read(first + done, std::as_writable_bytes(std::span(piece)));
    for (size_t i = 0; i < piece.size(); ++i) visit(done + i, widen_one(piece[i]));
  }
}

/// Calls visit(index from `first`, value), with the choice of type outside the loop.
template <class Visit>
void visit_elements(const Tensor& tensor, size_t first, size_t count, Visit visit) {
  switch (tensor.dtype) {
    case Dtype::f32:
      return visit_as<float>(tensor, first, count, [](float value) { return value; }, visit);
    case Dtype::f16:
      return visit_as<Bits16>(
          tensor, first, count, [](Bits16 bits) { return widen_f16(bits); }, visit);
    case Dtype::bf16:
      return visit_as<Bits16>(
          tensor, first, count, [](Bits16 bits) { return widen_bf16(bits); }, visit);
  }
}

template <size_t Bytes>
void gather_rows(const Tensor& tensor, std::byte* out) {
  // A band of columns at a time, so that the lines being read stay in the cache.
  constexpr size_t kBand = 32;
  const size_t rows = tensor.rows;
  const size_t columns = tensor.columns;
  std::vector<std::byte> band(kBand * rows * Bytes);
  for (size_t first = 0; first < columns; first += kBand) {
    const size_t count = std::min(kBand, columns - first);
    for (size_t i = 0; i < count; ++i) {
      tensor.read((first + i) * tensor.column_stride, {&band[i * rows * Bytes], rows * Bytes});
    }
    for (size_t row = 0; row < rows; ++row) {
      for (size_t i = 0; i < count; ++i) {
        std::memcpy(out + (row * columns + first + i) * Bytes, &band[(i * rows + row) * Bytes],
                    Bytes);
      }
    }
  }
}

void read_stored(const Tensor& tensor, size_t first, std::span<std::byte> out) {
  const size_t start = tensor.offset + first * size_of(tensor.dtype);
  if (tensor.reader) return tensor.reader(start, out);
  if (tensor.file) return tensor.file->read(start, out);
  std::copy_n(tensor.data.get() + start, out.size(), out.data());
}

}  // namespace

void Tensor::read(size_t first, std::span<std::byte> out) const {
  if (interleaved_run == 0) return read_stored(*this, first, out);
  const size_t width = rows == 1 ? 1 : columns;
  while (!out.empty()) {
    const size_t column = first % width;
    const size_t bytes = std::min((width - column) * size_of(dtype), out.size());
    read_stored(*this, interleaved_place(first / width, interleaved_run) * width + column,
                out.first(bytes));
    first += width - column;
    out = out.subspan(bytes);
  }
}

std::optional<Dtype> float_type_named(std::string_view name) {
  if (name == "F32") return Dtype::f32;
  if (name == "F16") return Dtype::f16;
  if (name == "BF16") return Dtype::bf16;
  return std::nullopt;
}

Tensor matrix_of(std::vector<float> values, int rows, int columns) {
  const auto held = std::make_shared<std::vector<float>>(std::move(values));
  return {{held, reinterpret_cast<const std::byte*>(held->data())}, Dtype::f32, rows, columns};
}

Tensor vector_of(std::vector<float> values) {
  const auto size = static_cast<int>(values.size());
  return matrix_of(std::move(values), 1, size);
}

Tensor filled_vector(int size, float value) { return vector_of(std::vector(size, value)); }

Tensor slice(const Tensor& vector, int first, int count) {
  Tensor part = vector;
  part.offset += first * size_of(vector.dtype);
  part.columns = count;
  return part;
}

Tensor some_rows(const Tensor& matrix, int first, int count) {
  Tensor part = matrix;
  part.rows = count;
  if (!matrix.quantised) {
    part.offset += static_cast<size_t>(first) * matrix.columns * size_of(matrix.dtype);
  } else if (first > 0) {
    const auto shifted = std::make_shared<Quantised>(*matrix.quantised);
    shifted->open = [open = matrix.quantised->open, first]() -> RowReader {
      return [read = open(), first](int row, std::span<QuantisedRow> rows) {
        read(first + row, rows);
      };
    };
    part.quantised = shifted;
  }
  return part;
}

Tensor transposed(const Tensor& matrix) { return columns_as_rows(matrix, 0, matrix.columns); }

Tensor columns_as_rows(const Tensor& matrix, int first, int count) {
  if (matrix.column_stride != 0) {
    Tensor stored = matrix;
    std::swap(stored.rows, stored.columns);
    stored.column_stride = 0;
    return some_rows(stored, first, count);
  }
  Tensor view = slice(matrix, first, matrix.rows);
  view.rows = count;
  view.column_stride = matrix.columns;
  return view;
}

Tensor row_major(const Tensor& tensor) {
  if (tensor.column_stride == 0) return tensor;
  const auto copy = std::make_shared<std::vector<std::byte>>(tensor.size() * size_of(tensor.dtype));
  (tensor.dtype == Dtype::f32 ? gather_rows<4> : gather_rows<2>)(tensor, copy->data());
  return {{copy, copy->data()}, tensor.dtype, tensor.rows, tensor.columns};
}

void convert(const Tensor& tensor, size_t first, Dtype dtype, std::span<Bits16> out) {
  if (tensor.dtype == dtype) return tensor.read(first, std::as_writable_bytes(out));
  visit_elements(tensor, first, out.size(),
                 [&](size_t i, float value) { out[i] = narrow(value, dtype); });
}

bool same_contents(const Tensor& a, const Tensor& b) {
  if (a.dtype != b.dtype) return false;
  const size_t element_bytes = size_of(a.dtype);
  std::vector<std::byte> from_a;
  std::vector<std::byte> from_b;
  for (size_t first = 0; first < a.size(); first += kPieceBytes / element_bytes) {
    from_a.resize(std::min(kPieceBytes, (a.size() - first) * element_bytes));
    from_b.resize(from_a.size());
    a.read(first, from_a);
    b.read(first, from_b);
    if (std::memcmp(from_a.data(), from_b.data(), from_a.size()) != 0) return false;
  }
  return true;
}

std::vector<float> to_floats(std::initializer_list<const Tensor*> parts) {
  std::vector<float> out;
  for (const Tensor* part : parts) {
    visit_elements(*part, 0, part->size(), [&](size_t, float value) {
      // Adding 0 would lose the sign of a -0.
      out.push_back(part->multiplier * (part->addend == 0 ? value : value + part->addend));
    });
  }
  return out;
}

bool fits_f16(const Tensor& tensor) {
  if (tensor.dtype == Dtype::f16) return true;
  size_t beyond = 0;
  const auto count_beyond = [&](size_t, float value) {
    beyond += static_cast<size_t>(std::fabs(value) > kLargestF16 && std::isfinite(value));
  };
  if (tensor.column_stride == 0) {
    visit_elements(tensor, 0, tensor.size(), count_beyond);
  } else {
    for (size_t column = 0; column < static_cast<size_t>(tensor.columns); ++column) {
      visit_elements(tensor, column * tensor.column_stride, tensor.rows, count_beyond);
    }
  }
  return beyond == 0;
}

}  // namespace cria
