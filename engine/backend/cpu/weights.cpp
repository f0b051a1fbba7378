#include "engine/backend/cpu/weights.h"

#include <algorithm>
#include <atomic>

#include "engine/backend/read_weights.h"

namespace cria::cpu {
namespace {

cpu::Matrix layout_of(const Tensor& tensor, Dtype dtype) {
  cpu::Matrix matrix{.rows = tensor.rows, .columns = tensor.columns, .dtype = dtype};
  if (tensor.quantised) matrix.format = tensor.quantised->format;
  return matrix;
}

/// Each matrix starts a cache line.
size_t padded_bytes(const cpu::Matrix& matrix) { return (matrix.bytes() + 63) / 64 * 64; }

/// Packs every panel. `read(first row, span)` gives a panel's rows, as `per_row` elements each.
template <class Element, class Read>
void pack(ThreadPool& pool, const cpu::Matrix& matrix, size_t per_row, const Element& blank,
          const Read& read) {
  // A huge page's worth at a time, so that threads do not fault on the same one.
  const int run = static_cast<int>(std::max<size_t>((size_t{2} << 20) / matrix.panel_bytes(), 1));
  const int run_panels = std::min(run, ceil_div(matrix.panels(), 2 * pool.size()));
  std::atomic<int> next = 0;
  run_fallible(pool, pool.size(), [&](int) {
    std::vector<Element> buffer(per_row * matrix.panel_rows, blank);
    for (int start = 0; (start = next.fetch_add(run_panels)) < matrix.panels();) {
      for (int panel = start; panel < std::min(start + run_panels, matrix.panels()); ++panel) {
        const int first = panel * matrix.panel_rows;
        const std::span rows(buffer.data(),
                             per_row * std::min(matrix.panel_rows, matrix.rows - first));
        read(first, rows);
        pack_panel(matrix, panel, rows);
      }
    }
  });
}

}  // namespace

Weights::Weights(const Model& model, Dtype dtype, ThreadPool& pool) : dtype_(dtype), pool_(pool) {
  size_t bytes = 0;
  for (const Tensor* matrix : model.matrices()) bytes += padded_bytes(layout_of(*matrix, dtype));
  matrices_ = Buffer<std::byte>(bytes);
  matrices_.prefer_huge_pages();
}

Weights::Matrix Weights::load_matrix(const TensorStack& stack) {
  Matrix loaded;
  for (const std::vector<const Tensor*>& parts : stack) {
    for (const Tensor* part : parts) loaded.push_back(load_part(row_major(*part)));
  }
  return loaded;
}

cpu::Matrix Weights::load_part(const Tensor& part) {
  cpu::Matrix matrix = layout_of(part, dtype_);
  matrix.data = matrices_.data() + used_;
  used_ += padded_bytes(matrix);
  if (const Quantised* quantised = part.quantised.get()) {
    matrix.column_order = quantised->column_order();
    pack(pool_, matrix, 1, QuantisedRow(quantised->format, matrix.columns), quantised->open());
  } else {
    pack(pool_, matrix, matrix.columns, Bits16{}, [&](size_t first, std::span<Bits16> rows) {
      convert(part, first * matrix.columns, dtype_, rows);
    });
  }
  return matrix;
}

}  // namespace cria::cpu
