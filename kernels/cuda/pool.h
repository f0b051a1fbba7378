#pragma once

#include "kernels/cuda/norm.h"
#include "kernels/pooling.h"

namespace cria::cuda {

struct PoolArguments {
  NormInput norm;  ///< Its `rows` is not used.
  int width = 0;   ///< A multiple of 4.
  const PagePiece* pieces = nullptr;
  int piece_count = 0;
  const PooledText* texts = nullptr;
  int text_count = 0;
  const int32_t* pages = nullptr;  ///< The step's page tables.
  /// [pages of the cache][width], without the norm's gain and shift, which a text takes only once.
  float* page_sums = nullptr;
  float* embeddings = nullptr;  ///< [text_count][width]; a row's values past `dimensions` are stale
};

/// Adds the pieces to their pages' sums, and then makes the texts' embeddings of those.
void pool(const Queue& queue, const PoolArguments& arguments);

}  // namespace cria::cuda
