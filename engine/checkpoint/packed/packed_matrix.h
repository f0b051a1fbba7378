#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "engine/checkpoint/safetensors.h"
#include "engine/model/tensor.h"

namespace cria {

/// Where a matrix's codes or zeros are. Once any transposition is undone, the tensor is a list of
/// lines, each of which serves one row or several.
struct PackedFields {
  enum class Layout {
    along,        ///< A line is its rows' fields, from the low bits of its first byte on.
    down,         ///< A line has a 32-bit word for each column, whose fields are successive rows.
    interleaved,  ///< As `down`, with rows 0, 2, 4, 6, 1, 3, 5 and 7 in a word.
  };

  StoredTensor stored;
  int bits = 8;
  Layout layout = Layout::along;
  int rows_per_line = 1;
  size_t line_bytes = 0;
  bool transposed = false;  ///< By 32-bit words.
  uint32_t addend = 0;      ///< For each word, if it is transposed.
  int bias = 0;             ///< For each byte `along` a line, to make signed ones unsigned.
};

/// A quantised matrix's tensors, whose types and shapes have been checked.
struct PackedMatrix {
  std::string method;  ///< For `Quantised::name`.
  WeightFormat format;
  int rows = 0;
  int columns = 0;
  PackedFields codes;
  std::optional<PackedFields> zeros;
  Tensor scales;  ///< [rows / rows_per_scale][groups], both rounded up
  int rows_per_scale = 1;
  std::optional<StoredTensor> group_index;  ///< Each column's group, as int32.
};

/// Reads nothing yet.
Tensor as_tensor(PackedMatrix matrix);

}  // namespace cria
