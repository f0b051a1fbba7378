#include "engine/model/submatrix.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "cria/error.h"
#include "kernels/shapes.h"

namespace cria {
namespace {

// A quantised row's length is a multiple of this.
constexpr int kQuantisedStep = 32;
// So that a 16-bit row is whole cache lines.
constexpr int kPlainBlock = 64;

/// A view of an unquantised, row-major matrix: `columns` from `first_column` on, of rows
/// `row_at(0)` to `row_at(rows - 1)`.
Tensor plain_view(const Tensor& matrix, int rows, std::function<size_t(size_t)> row_at,
                  int first_column, int columns) {
  const size_t element_bytes = size_of(matrix.dtype);
  Tensor view{.dtype = matrix.dtype, .rows = rows, .columns = columns};
  view.reader = [=, row_at = std::move(row_at)](size_t start, std::span<std::byte> out) {
    for (size_t element = start / element_bytes; !out.empty();) {
      const size_t column = element % columns;
      const size_t bytes = std::min((columns - column) * element_bytes, out.size());
      matrix.read(row_at(element / columns) * matrix.columns + first_column + column,
                  out.first(bytes));
      element += columns - column;
      out = out.subspan(bytes);
    }
  };
  return view;
}

bool is_one_run(const std::vector<int32_t>& indices) {
  const auto is_gap = [](int32_t a, int32_t b) { return b != a + 1; };
  return std::ranges::adjacent_find(indices, is_gap) == indices.end();
}

std::vector<int32_t> column_order_of(const Tensor& matrix) try {
  const bool may_reorder = matrix.quantised && matrix.quantised->may_reorder;
  return may_reorder ? matrix.quantised->column_order() : std::vector<int32_t>();
} catch (const Error&) {
  // A plan may be for weights that are not downloaded yet. A load meets the fault again.
  return {};
}

void set_column_order(Quantised& quantised, std::vector<int32_t> order) {
  quantised.may_reorder = !order.empty();
  quantised.column_order = [order = std::move(order)] { return order; };
}

/// Fills `part` with the columns of `whole` from `first` on, which is the start of a block.
void copy_columns(const QuantisedRow& whole, const WeightFormat& format, int first,
                  QuantisedRow& part) {
  const auto copy = [&](auto QuantisedRow::* field, int start) {
    if ((part.*field).empty()) return;
    std::copy_n((whole.*field).begin() + start, (part.*field).size(), (part.*field).begin());
  };
  const int group = first / format.group;
  const int outer = format.nested() ? first / WeightFormat::kSuperblock : group;
  copy(&QuantisedRow::codes, first);
  copy(&QuantisedRow::scales, outer);
  copy(&QuantisedRow::offsets, outer);
  copy(&QuantisedRow::zeros, group);
  copy(&QuantisedRow::scale_factors, group);
  copy(&QuantisedRow::offset_factors, group);
}

Quantised some_stored_columns(const Tensor& matrix, int first, int count) {
  Quantised part = *matrix.quantised;
  part.format.group = std::min(part.format.group, count);
  part.open = [matrix, first]() -> RowReader {
    return [read = matrix.quantised->open(), format = matrix.quantised->format,
            columns = matrix.columns, first](int row, std::span<QuantisedRow> rows) {
      std::vector<QuantisedRow> whole(rows.size(), QuantisedRow(format, columns));
      read(row, whole);
      for (size_t i = 0; i < rows.size(); ++i) copy_columns(whole[i], format, first, rows[i]);
    };
  };
  return part;
}

Tensor some_quantised_inputs(const Tensor& matrix, int first, int count) {
  std::vector<int32_t> order = column_order_of(matrix);
  if (order.empty()) {
    order.resize(matrix.columns);
    std::iota(order.begin(), order.end(), 0);
  }
  for (int32_t& input : order) {
    input = input >= first && input < first + count ? input - first : Quantised::kNoInput;
  }
  const auto is_read = [](int32_t input) { return input != Quantised::kNoInput; };
  const int block = column_block(matrix);
  const auto start = static_cast<int>(std::ranges::find_if(order, is_read) - order.begin());
  const auto end =
      static_cast<int>(order.rend() - std::find_if(order.rbegin(), order.rend(), is_read));
  order = {order.begin() + start / block * block,
           order.begin() + std::min(round_up(end, block), matrix.columns)};

  Tensor view{.rows = matrix.rows, .columns = static_cast<int>(order.size())};
  Quantised part = some_stored_columns(matrix, start / block * block, view.columns);
  const bool is_exact = view.columns == count && is_one_run(order);
  part.inputs = is_exact ? 0 : count;
  set_column_order(part, is_exact ? std::vector<int32_t>() : std::move(order));
  view.quantised = std::make_shared<Quantised>(std::move(part));
  return view;
}

}  // namespace

Tensor pick_rows(const Tensor& matrix, const std::vector<int32_t>& rows) {
  if (matrix.empty()) return matrix;
  const auto count = static_cast<int>(rows.size());
  if (is_one_run(rows) && matrix.column_stride != 0) {
    Tensor view = matrix;
    view.offset += rows.front() * size_of(matrix.dtype);
    view.rows = count;
    return view;
  }
  if (is_one_run(rows) && matrix.interleaved_run == 0)
    return some_rows(matrix, rows.front(), count);
  if (!matrix.quantised) {
    return plain_view(
        row_major(matrix), count, [rows](size_t row) { return rows[row]; }, 0, matrix.columns);
  }
  Quantised picked = *matrix.quantised;
  picked.open = [open = picked.open, rows]() -> RowReader {
    return [read = open(), rows](int first, std::span<QuantisedRow> out) {
      for (size_t i = 0; i < out.size(); ++i) read(rows[first + i], out.subspan(i, 1));
    };
  };
  return {.rows = count,
          .columns = matrix.columns,
          .quantised = std::make_shared<Quantised>(std::move(picked))};
}

Tensor pick_elements(const Tensor& vector, const std::vector<int32_t>& indices) {
  if (vector.empty()) return vector;
  const std::vector<float> all = to_floats({&vector});
  std::vector<float> picked(indices.size());
  std::ranges::transform(indices, picked.begin(), [&](int32_t index) { return all[index]; });
  return vector_of(std::move(picked));
}

int column_block(const Tensor& matrix) {
  if (!matrix.quantised) return kPlainBlock;
  const WeightFormat& format = matrix.quantised->format;
  if (format.nested()) return WeightFormat::kSuperblock;
  // A row's only scale serves any part of it.
  return format.group >= matrix.columns ? kQuantisedStep : std::lcm(format.group, kQuantisedStep);
}

Tensor some_inputs(const Tensor& matrix, int first, int count) {
  if (matrix.quantised) return some_quantised_inputs(matrix, first, count);
  if (matrix.column_stride == 0) {
    return plain_view(matrix, matrix.rows, std::identity(), first, count);
  }
  Tensor view = matrix;
  view.offset += static_cast<size_t>(first) * matrix.column_stride * size_of(matrix.dtype);
  view.columns = count;
  return view;
}

std::vector<int32_t> take_column_order(Tensor& matrix) {
  std::vector<int32_t> order = column_order_of(matrix);
  if (!matrix.quantised) return order;
  const auto in_order = std::make_shared<Quantised>(*matrix.quantised);
  set_column_order(*in_order, {});
  matrix.quantised = in_order;
  return order;
}

}  // namespace cria
