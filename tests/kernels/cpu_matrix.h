#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "kernels/cpu/matmul/matrix.h"

namespace cria::testing {

/// A matrix in the CPU's layout, with its memory. Moving it keeps `matrix` valid.
struct PackedMatrix {
  PackedMatrix(Dtype dtype, std::span<const Bits16> row_major, int columns)
      : matrix{.rows = static_cast<int>(row_major.size()) / columns,
               .columns = columns,
               .dtype = dtype} {
    pack(row_major, columns);
  }

  PackedMatrix(const WeightFormat& format, std::span<const QuantisedRow> rows)
      : matrix{.rows = static_cast<int>(rows.size()),
               .columns = static_cast<int>(rows[0].codes.size()),
               .format = format} {
    pack(rows, 1);
  }

  cpu::Matrix matrix;

 private:
  template <class Element>
  void pack(std::span<const Element> all, size_t per_row) {
    memory_.resize(matrix.bytes());
    matrix.data = memory_.data();
    const size_t per_panel = per_row * matrix.panel_rows;
    for (int panel = 0; panel < matrix.panels(); ++panel) {
      const std::span rest = all.subspan(panel * per_panel);
      cpu::pack_panel(matrix, panel, rest.first(std::min(per_panel, rest.size())));
    }
  }

  std::vector<std::byte> memory_;
};

}  // namespace cria::testing
