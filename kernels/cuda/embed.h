#pragma once

#include <vector_types.h>

#include <cstdint>

#include "kernels/cuda/quantised/packed.h"
#include "kernels/cuda/queue.h"
#include "kernels/dtype.h"

namespace cria::cuda {

struct StepToken {
  int32_t input = 0;  ///< An id, or `token_in_slot`.
  int32_t position = 0;
};

struct EmbedArguments {
  const Bits16* table = nullptr;  ///< [vocabulary][width]; null if it is quantised
  PackedMatrix packed_table;
  /// [width], or null: for each column of `packed_table`, which of an embedding's it is.
  const int32_t* column_order = nullptr;
  const Bits16* positions = nullptr;  ///< [context][width], or null
  Dtype dtype = Dtype::bf16;
  int width = 0;
  float multiplier = 1;               ///< Of a row of `table`.
  const StepToken* tokens = nullptr;  ///< [token_count]
  /// [token_count] in `history`. Negative for padding, which fills a batch to a CUDA graph's size.
  const int32_t* cache_indices = nullptr;
  int token_count = 0;
  const int32_t* slot_tokens = nullptr;  ///< [slots] what the sampler last chose
  /// [rotation_count] RoPE's radians a position, and its factor for the cosine and sine
  const float2* frequencies = nullptr;
  int rotation_count = 0;

  float* residual = nullptr;    ///< [token_count][width]
  float2* rotations = nullptr;  ///< [token_count][rotation_count] cosine and sine
  int32_t* history = nullptr;   ///< [cache indices] token ids, for the sampler's penalties
};

/// Starts a step: looks up each token's embedding, records its id in the history, and works out its
/// RoPE rotations for all layers to share.
void embed(const Queue& queue, const EmbedArguments& arguments);

}  // namespace cria::cuda
