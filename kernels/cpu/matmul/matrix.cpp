#include "kernels/cpu/matmul/matrix.h"

#include <algorithm>
#include <cstring>

#include "kernels/cpu/matmul/kernels.h"

namespace cria::cpu {
namespace {

/// Turns [rows][count] into [count][stride].
template <class Unit>
void transpose(const std::byte* from, size_t rows, size_t count, std::byte* to, size_t stride) {
  // A band at a time, so that the lines being written stay in the L1 cache.
  constexpr size_t kBand = 64;
  for (size_t first = 0; first < count; first += kBand) {
    const size_t end = std::min(first + kBand, count);
    for (size_t row = 0; row < rows; ++row) {
      for (size_t i = first; i < end; ++i) {
        std::memcpy(to + (i * stride + row) * sizeof(Unit), from + (row * count + i) * sizeof(Unit),
                    sizeof(Unit));
      }
    }
  }
}

/// A word of each of four rows, which any processor has a register for.
using FourWords = uint32_t __attribute__((vector_size(16)));

/// Turns four rows of four words into four columns.
void transpose(const FourWords (&rows)[4], FourWords* columns) {
  const FourWords low[] = {__builtin_shufflevector(rows[0], rows[1], 0, 4, 1, 5),
                           __builtin_shufflevector(rows[2], rows[3], 0, 4, 1, 5)};
  const FourWords high[] = {__builtin_shufflevector(rows[0], rows[1], 2, 6, 3, 7),
                            __builtin_shufflevector(rows[2], rows[3], 2, 6, 3, 7)};
  columns[0] = __builtin_shufflevector(low[0], low[1], 0, 1, 4, 5);
  columns[1] = __builtin_shufflevector(low[0], low[1], 2, 3, 6, 7);
  columns[2] = __builtin_shufflevector(high[0], high[1], 0, 1, 4, 5);
  columns[3] = __builtin_shufflevector(high[0], high[1], 2, 3, 6, 7);
}

/// Appends to a quantised panel.
class PanelWriter {
 public:
  PanelWriter(const Matrix& matrix, int panel, std::span<const QuantisedRow> rows)
      : format_(*matrix.format),
        rows_(rows),
        height_(matrix.panel_rows),
        next_(matrix.panel(panel)) {}

  void add_float_scales(int index) {
    add_floats(&QuantisedRow::scales, index, format_.scale_type);
    if (has_offsets()) add_floats(&QuantisedRow::offsets, index, Dtype::f16);
  }

  void add_group(int group) {
    if (!format_.nested()) {
      add_float_scales(group);
      if (format_.shift != WeightFormat::Shift::zero) return;
      add([&](const QuantisedRow& row) { return row.zeros[group]; });
    } else if (format_.factor_bits == 4) {
      add([&](const QuantisedRow& row) {
        return static_cast<uint8_t>(row.scale_factors[group] | row.offset_factors[group] << 4);
      });
    } else {
      add([&](const QuantisedRow& row) { return row.scale_factors[group]; });
      if (has_offsets()) add([&](const QuantisedRow& row) { return row.offset_factors[group]; });
    }
  }

  void add_codes(int column) {
    const CodePlanes planes(format_.bits);
    add_plane(column, 0, planes.low_bits);
    add_plane(column, planes.low_bits, planes.high_bits);
  }

 private:
  [[nodiscard]] bool has_offsets() const { return format_.shift == WeightFormat::Shift::offset; }

  /// One value for each row.
  template <class ValueOf>
  void add(const ValueOf& value_of) {
    using Value = decltype(value_of(rows_[0]));
    std::byte* to = next_;
    for (const QuantisedRow& row : rows_) {
      const Value value = value_of(row);
      std::memcpy(to, &value, sizeof(Value));
      to += sizeof(Value);
    }
    next_ += height_ * sizeof(Value);
  }

  void add_floats(std::vector<float> QuantisedRow::* values, int index, Dtype type) {
    if (type == Dtype::f32)
      return add([&](const QuantisedRow& row) { return (row.*values)[index]; });
    add([&](const QuantisedRow& row) { return narrow((row.*values)[index], type); });
  }

  void add_plane(int column, int first_bit, int bits) {
    if (bits == 1) add_lines<1>(column, first_bit);
    if (bits == 2) add_lines<2>(column, first_bit);
    if (bits == 4) add_lines<4>(column, first_bit);
    if (bits == 8) add_lines<8>(column, first_bit);
  }

  template <int Bits>
  void add_lines(int column, int first_bit) {
    constexpr uint32_t kMask = 0x01010101U * ((1U << Bits) - 1);
    const size_t line_bytes = height_ * sizeof(uint32_t);
    std::byte* const start = next_;
    const std::span rows = rows_;
    for (size_t first = 0; first < rows.size(); first += 4) {
      const size_t count = std::min<size_t>(4, rows.size() - first);
      FourWords quads[kBlockQuads];
#pragma GCC unroll 2
      for (int quad = 0; quad < kBlockQuads; quad += 4) {
        FourWords of_rows[4] = {};
#pragma GCC unroll 4
        for (size_t i = 0; i < count; ++i) {
          std::memcpy(&of_rows[i], &rows[first + i].codes[column + 4 * quad], sizeof(FourWords));
        }
        transpose(of_rows, quads + quad);
      }
      FourWords lines[Bits] = {};
#pragma GCC unroll 8
      for (int quad = 0; quad < kBlockQuads; ++quad) {
        lines[quad * Bits / 8] |= (quads[quad] >> first_bit & kMask) << (quad * Bits % 8);
      }
#pragma GCC unroll 8
      for (int line = 0; line < Bits; ++line) {
        std::byte* to = start + line * line_bytes + first * sizeof(uint32_t);
        // Apart, so that the usual case is one store.
        if (count == 4) {
          std::memcpy(to, &lines[line], sizeof(FourWords));
        } else {
          const FourWords words = lines[line];
          std::memcpy(to, &words, count * sizeof(uint32_t));
        }
      }
    }
    next_ += Bits * line_bytes;
  }

  const WeightFormat& format_;
  std::span<const QuantisedRow> rows_;
  size_t height_;
  std::byte* next_;
};

}  // namespace

void pack_panel(const Matrix& matrix, int panel, std::span<const Bits16> row_major) {
  const std::byte* from = std::as_bytes(row_major).data();
  const size_t rows = row_major.size() / matrix.columns;
  if (matrix.dtype == Dtype::bf16) {
    transpose<uint32_t>(from, rows, matrix.columns / 2, matrix.panel(panel), matrix.panel_rows);
  } else {
    transpose<Bits16>(from, rows, matrix.columns, matrix.panel(panel), matrix.panel_rows);
  }
}

void pack_panel(const Matrix& matrix, int panel, std::span<const QuantisedRow> rows) {
  const WeightFormat& format = *matrix.format;
  PanelWriter writer(matrix, panel, rows);
  for (int column = 0, group = 0; column < matrix.columns; column += kBlockColumns) {
    if (format.nested() && column % WeightFormat::kSuperblock == 0) {
      writer.add_float_scales(column / WeightFormat::kSuperblock);
    }
    while (group * format.group < column + kBlockColumns) writer.add_group(group++);
    writer.add_codes(column);
  }
}

void read_row(const Matrix& matrix, int row, float* weights) {
  if (matrix.format) return read_quantised_row(matrix, row, weights);
  const auto* panel = reinterpret_cast<const Bits16*>(matrix.panel(row / matrix.panel_rows));
  const int together = matrix.dtype == Dtype::bf16 ? 2 : 1;
  const Bits16* next = panel + row % matrix.panel_rows * together;
  for (int k = 0; k < matrix.columns; k += together, next += together * matrix.panel_rows) {
    for (int i = 0; i < together; ++i) weights[k + i] = widen(next[i], matrix.dtype);
  }
}

}  // namespace cria::cpu
