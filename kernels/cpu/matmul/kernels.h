#pragma once

// What `matmul` is built from. Each method has a function that stages a tile of tokens, which means
// copying them into the type and order that it reads, and one that multiplies staged tokens by a
// run of panels.

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/matmul/matmul.h"

namespace cria::cpu {

/// The most tokens that meet a panel while it is in the cache.
inline constexpr int kMostPassTokens = 192;

/// Staged tokens. The tiles lie one after another, and the last may have fewer tokens.
struct Tiles {
  std::byte* data;
  int tokens;
  int tile_tokens;
  size_t token_bytes;

  [[nodiscard]] int size_at(int first) const {
    return tokens - first < tile_tokens ? tokens - first : tile_tokens;
  }
  [[nodiscard]] std::byte* at(int first) const { return data + first * token_bytes; }
};

struct Method {
  int most_tile_tokens;
  size_t token_bytes;
  /// Stages `x`, a token in the order of the matrix's columns, as token `index` of a tile of
  /// `size`.
  void (*stage)(const float* x, int columns, int index, int size, std::byte* tile);
  /// For at most `kMostPassTokens`. `out` starts at the matrix's first row.
  void (*multiply)(const Matrix& matrix, int first_panel, int end_panel, const Tiles& x,
                   const MatmulOutput& out);
};

Method dense_method(const Matrix& matrix, const Rounding& rounding);
Method quantised_method(const Matrix& matrix, const Rounding& rounding);

void read_quantised_row(const Matrix& matrix, int row, float* weights);

}  // namespace cria::cpu
