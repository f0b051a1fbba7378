#pragma once

// The tensors of a GGUF file's parts, under GGUF's own names.

#include <map>
#include <memory>
#include <string_view>

#include "engine/base/gguf.h"
#include "engine/checkpoint/gguf/gguf_source.h"
#include "engine/model/tensor.h"

namespace cria::gguf {

/// Some of a matrix's rows, or of a vector's elements.
struct Share {
  int first = 0;
  int count = 0;
  int interleaved_run = 0;  ///< As in `Tensor`.
};

struct StoredTensor {
  std::shared_ptr<const GgufFile> file;
  GgufTensor record;

  /// Throws unless it has this shape, and a type that cria decodes. `rows` is 0 for a vector.
  [[nodiscard]] Tensor locate(int rows, int columns, const Share& share) const;
  [[nodiscard]] Tensor locate(int rows, int columns) const {
    return locate(rows, columns, {.count = rows == 0 ? columns : rows});
  }
  /// As `Source::stack`.
  [[nodiscard]] Tensor locate_stack(int count, int rows, int columns) const;
};

using StoredTensors = std::map<std::string_view, StoredTensor>;

/// Refuses a later part of a split file, which has no settings.
void require_first_part(const GgufFile& file);

StoredTensors read_parts(const std::shared_ptr<const GgufFile>& first,
                         const OpenGgufPart& open_part);

}  // namespace cria::gguf
