#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "kernels/quantised_row.h"

namespace cria {

/// Fills `rows`, which have the matrix's format and width, from row `first` on. Several threads may
/// call it at once. Throws `Error`.
using RowReader = std::function<void(int first, std::span<QuantisedRow> rows)>;

/// What a quantised matrix has in place of elements.
struct Quantised {
  std::string name;  ///< As its users know it, such as "Q4_K" or "AWQ int4".
  WeightFormat format;
  /// For GPTQ's act-order, whose groups are scattered: the rows are read with their columns sorted
  /// by group, and column i then multiplies input `column_order[i]`. Empty if they are in order.
  /// It reads the file, as `open` does.
  std::function<std::vector<int32_t>()> column_order = [] { return std::vector<int32_t>(); };
  /// Whether that order can be other than empty. Plans go by this, since they read no weights.
  bool may_reorder = false;
  /// If it is not 0, the matrix multiplies so many inputs, fewer than its columns. The order then
  /// has `kNoInput` for the columns that are to be left out.
  int inputs = 0;
  static constexpr int32_t kNoInput = -1;
  /// The reader may hold the whole matrix as it is stored, so keep only one at a time.
  std::function<RowReader()> open;
};

}  // namespace cria
