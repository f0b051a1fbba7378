#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "engine/model/tensor.h"

namespace cria::testing {

/// A quantised matrix's weights, row by row, with the columns in their original order.
inline std::vector<float> unpacked_weights(const Tensor& matrix) {
  const Quantised& quantised = *matrix.quantised;
  const std::vector<int32_t> order = quantised.column_order();
  const RowReader read = quantised.open();
  std::vector<float> weights(matrix.size());
  std::vector<float> sorted(matrix.columns);
  // A number that splits words and blocks of rows.
  std::vector<QuantisedRow> rows(5, QuantisedRow(quantised.format, matrix.columns));
  for (int first = 0; first < matrix.rows; first += 5) {
    const int count = std::min(5, matrix.rows - first);
    read(first, std::span(rows).first(count));
    for (int i = 0; i < count; ++i) {
      rows[i].dequantise(quantised.format, sorted);
      float* out = &weights[static_cast<size_t>(first + i) * matrix.columns];
      for (int column = 0; column < matrix.columns; ++column) {
        out[order.empty() ? column : order[column]] = sorted[column];
      }
    }
  }
  return weights;
}

}  // namespace cria::testing
