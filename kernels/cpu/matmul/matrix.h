#pragma once

// How the CPU holds a matrix. Its rows are cut into panels, each as many rows as two vectors have
// lanes. A lane works on one row, so no sum ever crosses lanes, and a panel's bytes lie in the
// order of their use, so a thread reads memory as one stream. The last panel is padded with zeros.
//
// A line is 4 bytes of each of a panel's rows. A 16-bit panel is a line for each pair of bf16
// columns, or half a line for each f16 column. A quantised panel is, for each block of 32 columns:
//   1. where a superblock starts, the rows' scales, then their offsets;
//   2. for each group that starts in the block, the rows' scales, then their offsets or zeros;
//      or if they are nested, the factors of those, which share a byte if they have 4 bits;
//   3. a line for each bit of a code. See `CodePlanes`.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "kernels/quantised_row.h"

namespace cria::cpu {

inline constexpr int kBlockColumns = 32;
/// A quad is the codes of 4 neighbouring columns, one to each byte of a lane.
inline constexpr int kBlockQuads = kBlockColumns / 4;

/// A code is a low field of 2, 4 or 8 bits, and a high field of what is left. The low fields' lines
/// come first. A byte of a line holds the fields of consecutive quads, from its lowest bits up.
struct CodePlanes {
  int low_bits;
  int high_bits;

  constexpr explicit CodePlanes(int bits)
      : low_bits(bits == 8   ? 8
                 : bits >= 4 ? 4
                             : 2),
        high_bits(bits - low_bits) {}
};

/// For the instruction set in use.
int panel_rows();

struct Matrix {
  std::byte* data = nullptr;
  int rows = 0;
  int columns = 0;            ///< A multiple of 8, or if it is quantised, of a block.
  Dtype dtype = Dtype::bf16;  ///< Unless it has a `format`.
  std::optional<WeightFormat> format;
  /// Column i multiplies input `column_order[i]`. Empty if they are in order.
  std::vector<int32_t> column_order;
  int panel_rows = cpu::panel_rows();

  [[nodiscard]] int panels() const { return (rows + panel_rows - 1) / panel_rows; }
  [[nodiscard]] size_t panel_bytes() const {
    return panel_rows * (format ? format->row_bytes(columns) : columns * sizeof(Bits16));
  }
  [[nodiscard]] size_t bytes() const { return panels() * panel_bytes(); }
  [[nodiscard]] std::byte* panel(int index) const { return data + index * panel_bytes(); }
};

// These write one panel, whose memory must be zero, from its rows.
void pack_panel(const Matrix& matrix, int panel, std::span<const Bits16> row_major);
void pack_panel(const Matrix& matrix, int panel, std::span<const QuantisedRow> rows);

/// Writes a row's `columns` weights, in the order of the inputs.
void read_row(const Matrix& matrix, int row, float* weights);

}  // namespace cria::cpu
