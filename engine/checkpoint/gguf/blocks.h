#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "kernels/quantised_row.h"

namespace cria::gguf {

/// One of GGUF's quantised types, whose rows are blocks of 32 or 256 weights.
struct BlockType {
  std::string_view name;
  WeightFormat format;
  /// `blocks` holds as many weights as `row` has room for.
  void (*decode_row)(std::span<const uint8_t> blocks, QuantisedRow& row);
};

/// All that cria decodes.
std::span<const BlockType> block_types();

}  // namespace cria::gguf
