#include "engine/checkpoint/tensor.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace cria {
namespace {

template <class Stored, class Widen, class Visit>
void visit_as(const std::byte* data, size_t count, Widen widen_one, Visit visit) {
  for (size_t i = 0; i < count; ++i) {
    Stored stored;
    std::memcpy(&stored, data + i * sizeof stored, sizeof stored);
    visit(i, widen_one(stored));
  }
}

/// Calls visit(index from `first`, value), with the choice of type outside the loop.
template <class Visit>
void visit_elements(const Tensor& tensor, size_t first, size_t count, Visit visit) {
  const std::byte* data = tensor.data.get() + first * size_of(tensor.dtype);
  switch (tensor.dtype) {
    case Dtype::f32:
      return visit_as<float>(data, count, [](float value) { return value; }, visit);
    case Dtype::f16:
      return visit_as<Bits16>(data, count, [](Bits16 bits) { return widen_f16(bits); }, visit);
    case Dtype::bf16:
      return visit_as<Bits16>(data, count, [](Bits16 bits) { return widen_bf16(bits); }, visit);
  }
}

template <size_t Bytes>
void gather_rows(const Tensor& tensor, std::byte* out) {
  // A band of columns at a time, so that the lines being read stay in the cache.
  constexpr size_t kBand = 32;
  const size_t rows = tensor.rows;
  const size_t columns = tensor.columns;
  for (size_t first = 0; first < columns; first += kBand) {
    for (size_t row = 0; row < rows; ++row) {
      for (size_t column = first; column < std::min(first + kBand, columns); ++column) {
        std::memcpy(out + (row * columns + column) * Bytes,
                    tensor.data.get() + (column * tensor.column_stride + row) * Bytes, Bytes);
      }
    }
  }
}

}  // namespace

Tensor slice(const Tensor& vector, int first, int count) {
  return {{vector.data, vector.data.get() + first * size_of(vector.dtype)}, vector.dtype, 1, count};
}

Tensor columns_as_rows(const Tensor& matrix, int first, int count) {
  return {slice(matrix, first, count).data, matrix.dtype, count, matrix.rows, matrix.columns};
}

Tensor row_major(const Tensor& tensor) {
  if (tensor.column_stride == 0) return tensor;
  const auto copy = std::make_shared<std::vector<std::byte>>(tensor.size() * size_of(tensor.dtype));
  (tensor.dtype == Dtype::f32 ? gather_rows<4> : gather_rows<2>)(tensor, copy->data());
  return {{copy, copy->data()}, tensor.dtype, tensor.rows, tensor.columns};
}

void convert(const Tensor& tensor, size_t first, Dtype dtype, std::span<Bits16> out) {
  if (tensor.dtype == dtype) {
    std::memcpy(out.data(), tensor.data.get() + first * sizeof(Bits16), out.size_bytes());
    return;
  }
  visit_elements(tensor, first, out.size(),
                 [&](size_t i, float value) { out[i] = narrow(value, dtype); });
}

std::vector<float> to_floats(std::initializer_list<const Tensor*> parts) {
  std::vector<float> out;
  for (const Tensor* part : parts) {
    visit_elements(*part, 0, part->size(), [&](size_t, float value) { out.push_back(value); });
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
