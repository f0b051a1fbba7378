#pragma once

// Parts of a matrix in any format. They read its weights only when they are read themselves.

#include <cstdint>
#include <vector>

#include "engine/model/tensor.h"

namespace cria {

/// These rows, in this order; they may repeat. An empty matrix stays empty.
Tensor pick_rows(const Tensor& matrix, const std::vector<int32_t>& rows);

/// Likewise for a vector, which is read now.
Tensor pick_elements(const Tensor& vector, const std::vector<int32_t>& indices);

/// The matrix can be cut with no waste at multiples of so many columns.
int column_block(const Tensor& matrix);

/// The part that multiplies `count` inputs from `first` on. A quantised one keeps whole blocks of
/// columns, so it may have `Quantised::inputs`.
Tensor some_inputs(const Tensor& matrix, int first, int count);

/// Returns the matrix's `Quantised::column_order`, and leaves it reading its inputs as they come.
std::vector<int32_t> take_column_order(Tensor& matrix);

}  // namespace cria
