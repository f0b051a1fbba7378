#pragma once

// What both back ends take to pool a text's tokens into one vector, its embedding.
//
// An embedding is the mean of the normalised residual stream over a range of the text's tokens;
// for last-token pooling, that range is one token. Each page of the cache keeps the sum over its
// own tokens in that range, added in order, and a text's pages are added in order at its end. So
// the bits do not depend on how the text was cut into steps, and a shared page brings its sum
// along.

#include <cstdint>

namespace cria {

/// Tokens of a step that lie in one page and add to its sum.
struct PagePiece {
  int32_t first_token = 0;  ///< Among the step's.
  int32_t token_count = 0;
  int32_t page = 0;
  bool continues = false;  ///< Whether an earlier step began the sum.
};

/// A text that ends in this step.
struct PooledText {
  int32_t first_page = 0;  ///< Where those that have sums start, among the step's pages.
  int32_t page_count = 0;
  int32_t token_count = 0;  ///< In those sums.
  int32_t dimensions = 0;   ///< How many of the first values to keep.
  bool normalize = false;   ///< Whether to scale those to a length of 1.
};

/// A shorter embedding is divided by this in place of its length, as in PyTorch.
inline constexpr float kLeastEmbeddingLength = 1e-12F;

}  // namespace cria
